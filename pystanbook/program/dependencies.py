"""The data flow between the variables of a Stan program."""

from collections import defaultdict

from pystanbook.program.ast_queries import find_variable_names, get_name, iter_declarations
from pystanbook.program.sexp_parser import Node, find_nodes, get_field


class DependencyGraph:
    """Which variables each variable is computed from, by any assignment in `blocks`."""

    def __init__(self, blocks: Node) -> None:
        self._direct: dict[str, set[str]] = defaultdict(set)
        self._transitive: dict[str, set[str]] = {}
        for variable in iter_declarations(blocks):
            self._direct[variable.name] |= find_variable_names(variable.initial_value)
        for assignment in find_nodes(blocks, "Assignment"):
            sources = find_variable_names(get_field(assignment, "assign_rhs"))
            for _, identifier in find_nodes(get_field(assignment, "assign_lhs"), "LVariable"):
                self._direct[get_name(identifier)] |= sources

    def find_variable_sources(self, name: str) -> set[str]:
        """Return `name` and every variable that it depends on, directly or transitively."""
        if name not in self._transitive:
            visited, stack = {name}, [name]
            while stack:
                unvisited = self._direct[stack.pop()] - visited
                visited |= unvisited
                stack += unvisited
            self._transitive[name] = visited
        return self._transitive[name]

    def find_expression_sources(self, node: Node) -> set[str]:
        """Return the variables in `node` and every variable that they depend on."""
        return set().union(*map(self.find_variable_sources, find_variable_names(node)))
