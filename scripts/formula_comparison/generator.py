"""Random frames, formulas within the documented grammar, and strings to sort."""

import random

ROW_COUNT = 72
LEVELS = [
    *("+", "-", "A+", "A-", "AB+", "O-", "a b", "a_b", "a.b", "ab", "Zed", "apple", "Banana"),
    *("éclair", "Eclat", "Émile", "über", "Ulm", "Ørsted", "oz", "straße", "Łódź", "ñu", "nz"),
    *("<5", ">=5", "5-9", "10-19", "(none)", "[x]", "$", "#1", "50%", "x/y", "it's", "_id", "a:b"),
    "d\u2019Ivoire",
]
_CHARACTERS = (
    "".join(map(chr, range(32, 127)))
    + "aeosAEOS" * 4
    + "áàâäãåæçéèêëíîïñóôöõøœúùüýÿßðþčďěłńřšťůžąęőűğş\u0131ÁÀÄÅÆÇÉÈÑÖØŒÜČŁŠŽİ"
    + "£€°±§«»¿¡“”\u2013\u2014\u2019\u2212≤≥²"
)
_NUMERIC_COLUMNS = ["x", "z", "`my var`", "dose", "t.1"]


def generate_strings(rng: random.Random, count: int) -> list[str]:
    """Return distinct short strings, many of which differ only in accents or case."""
    strings = set()
    while len(strings) < count:
        alphabet = rng.choice([_CHARACTERS, "aAáÁäæeEéèsSßoOøö -"])
        strings.add("".join(rng.choices(alphabet, k=rng.randint(1, 4))))
    return sorted(strings)


def generate_frame(rng: random.Random) -> dict:
    """Return the columns, with None for a missing value, and the levels of the categorical `f`."""

    def draw_numbers(low: float, high: float) -> list:
        return [round(rng.uniform(low, high), 2) for _ in range(ROW_COUNT)]

    def draw_levels(count: int) -> list:
        return rng.choices(rng.sample(LEVELS, count), k=ROW_COUNT)

    columns = {
        "y": draw_numbers(1, 9),
        "x": draw_numbers(-3, 3),
        "a": draw_levels(rng.randint(2, 3)),
        "z": draw_numbers(0.1, 5),
        "b": draw_levels(rng.randint(2, 3)),
        "my var": draw_numbers(1, 2),
        "dose": rng.choices([1, 2, 3, 10], k=ROW_COUNT),
        "t.1": draw_numbers(1, 20),
        "f": draw_levels(3),
        "flag": rng.choices([True, False], k=ROW_COUNT),
        "g": draw_levels(rng.randint(4, 7)),
        "h": rng.choices([2, 9, 10, 11, 100], k=ROW_COUNT),
        "won": draw_levels(2),
    }
    categories = [*sorted(set(columns["f"])), "unused"]
    rng.shuffle(categories)
    if rng.random() < 0.4:  # empty one cell of a:b
        cells = list(zip(columns["a"], columns["b"], strict=True))
        other_level = next(level for level in columns["b"] if level != cells[0][1])
        columns["b"] = [other_level if cell == cells[0] else cell[1] for cell in cells]
    for name in rng.sample(list(columns), rng.choice([0, 1, 2, 4])):
        for index in rng.sample(range(ROW_COUNT), rng.randint(1, 5)):
            columns[name][index] = None
    return {"columns": columns, "categories": categories}


class FormulaGenerator:
    """Operands are joined without parentheses as often as with them, to exercise precedence."""

    def __init__(self, rng: random.Random, frame: dict) -> None:
        self._rng = rng
        self._columns = frame["columns"]
        self._has_group = self._has_logical_or = False

    def generate_case(self) -> dict:
        self._has_group = self._has_logical_or = False
        case = {"formula": f"{self._generate_response()} ~ {self._generate_right_side()}"}
        if self._rng.random() < 0.25:
            case["update"] = self._generate_update(case["formula"])
        if self._has_group and self._has_logical_or:  # lme4 reads I(a | b) as a group term
            return self.generate_case()
        return case

    def _choose_option(self, *options: str) -> str:
        return self._rng.choice(options)

    def _fill_template(self, templates: list[str], depth: int = 0) -> str:
        """Choose a template, and replace each <placeholder> by a random expression."""
        column = self._choose_option("a", "b", "f", "g")
        levels = sorted({f'"{level}"' for level in self._columns[column] if level is not None})
        self._rng.shuffle(levels)
        generators = {
            "number": lambda: self._generate_number(depth - 1),
            "logical": lambda: self._generate_logical(depth - 1),
            "column": lambda: self._choose_option(*_NUMERIC_COLUMNS),
            "positive": lambda: self._choose_option(*_NUMERIC_COLUMNS[1:]),
            "constant": lambda: self._choose_option(
                "2", "0.50", "3L", "1e-1", ".25", "1e5", "pi", "1.5"
            ),
            "arithmetic": lambda: self._choose_option("+", " + ", " - ", "*", " * "),
            "comparison": lambda: self._choose_option(" < ", ">", " <= ", ">="),
            "statistic": lambda: self._choose_option("mean", "median", "sd", "min", "max"),
            "text": lambda: column,
            "level": lambda: self._choose_option(*levels),
            "levels": lambda: ", ".join(levels),
            "labels": lambda: ", ".join(f"'L{9 - index}'" for index in range(len(levels))),
            "variable": self._generate_variable,
            "terms": lambda: self._generate_terms(depth - 1),
            "group": self._generate_group,
            "offset": lambda: self._choose_option("offset(log(t.1))", "offset(z)", "offset(x / 2)"),
        }
        first, *pieces = self._choose_option(*templates).split("<")
        for piece in pieces:
            placeholder, _, rest = piece.partition(">")
            first += generators[placeholder]() + rest
        return first

    def _generate_number(self, depth: int) -> str:
        if depth <= 0:
            return self._choose_option(*_NUMERIC_COLUMNS)
        templates = [
            *["<number><arithmetic><number>"] * 4,
            *("<number><arithmetic><constant>", "(<number>)", "-<number>", "<number>/<positive>"),
            *("<column>^2", "2^-<column>", "<positive>**0.5", "<positive>^2^0.5", "abs(<number>)"),
            *("log(<positive>)", "log(base = 2, <positive>)", "log10(<positive>)", "sin(<number>)"),
            *("log2(<positive>)", "log1p(<positive>)", "sqrt(<positive>)", "exp(-<positive>)"),
            *("cos(<column>)", "floor(<column>)", "ceiling(<column>)", "pmin(<number>, 2)"),
            *("pmax(<number>, <number>)", "ifelse(<logical>, <number>, 0)", "scale(<column>)"),
            *("<number> * (<logical>)", "<column> * dose %in% c(1, 2)", "as.numeric(<logical>)"),
            *("<number> - <statistic>(<column>, na.rm = TRUE)", "<column> - mean(<column>)"),
            *("as.numeric(factor(<text>))", "as.numeric(as.factor(<text>))", "<column> + !flag"),
            "ifelse(is.na(<column>), 0, <column>)",
        ]
        return self._fill_template(templates, depth)

    def _generate_logical(self, depth: int) -> str:
        templates = [
            *("flag", "<column><comparison>1.5", "<text> == <level>", "<level> != <text>"),
            *("<text> %in% c(<level>, 'other')", "dose %in% 2:3", "h %in% c(9, 10)", "dose == 2"),
            *("flag %in% TRUE", "flag == T", "z > median(z)", "dose %in% c('1', '10')"),
        ]
        if depth > 0:
            templates += ["<logical> & <logical>", "<logical> | <logical>"] * 4
            templates += ["!<logical>", "!(<logical>)", "<number> - 1<comparison><column>"] * 2
        expression = self._fill_template(templates, depth)
        self._has_logical_or |= "|" in expression
        return expression

    def _generate_variable(self) -> str:
        if self._rng.random() < 0.6:
            return self._choose_option(*_NUMERIC_COLUMNS, "a", "b", "f", "flag", "a", "b")
        templates = [
            *["I(<number>)"] * 7,
            *["I(<logical>)"] * 4,
            *("log(<positive>)", "scale(<number>)", "scale(<column>, scale = FALSE)", "I(<text>)"),
            *("scale(<column>, FALSE)", "scale(<column>, 1, 2)", "poly(<column>, 1)"),
            *("poly(<column>, 2)", "poly(<column>, degree = 3, raw = TRUE)", "factor(dose)"),
            *("as.factor(h)", "factor(<text>)", "factor(<logical>)", "factor(dose / 4)"),
            *("factor(<text>, levels = c(<levels>))", "factor(<text>, labels = c(<labels>))"),
            *("factor(<text>, c(<levels>), c(<labels>))", "factor(dose, labels = 'd')"),
            *("relevel(factor(<text>), ref = <level>)", "relevel(factor(dose), '3')"),
            *("ifelse(<logical>, 'Yes', 'no')", "ifelse(<logical>, flag, FALSE)"),
            *("ifelse(<logical>, '+', ifelse(x > 0, '-', '0'))", "(<column> > 1.5)"),
        ]
        return self._fill_template(templates, self._rng.randint(2, 3))

    def _generate_terms(self, depth: int) -> str:
        if depth <= 0:
            return self._generate_variable()
        templates = [
            *["<terms> + <terms>"] * 5,
            *["<variable>", "<variable> * <variable>", "<terms> + <variable>:<variable>"] * 2,
            *("(<terms>):<variable>", "(<terms>) * <variable>", "<variable>/(<terms>)", "a * b"),
            *("(<terms>)/<variable>", "<terms> %in% <variable>", "<variable> %in% (<terms>)"),
            *("(<terms> + <variable>)^2", "<terms> - <variable>", "(<terms> - 1)", "(0 + <terms>)"),
            *("(a + x + flag)^3 - a:x", "<terms> + z - (z - 1)", "<terms> + b * x - b"),
        ]
        return self._fill_template(templates, depth)

    def _generate_group(self) -> str:
        effects = self._fill_template(
            [*["1"] * 4, "x", "0 + z", "1 + x + z", "z - 1", "a", "0 + b", "x * flag", "<variable>"]
        )
        grouping = self._choose_option(
            *("g", "h", "g", "h", "g:h", "h:a", "g/h", "f/g/flag", "dose", "a:b:h")
        )
        bar = (
            "|" if effects == "1" else self._choose_option("|", "||")
        )  # lme4 cannot parse (1 || g)
        self._has_group = True
        return f"({effects} {bar} {grouping})"

    def _generate_response(self) -> str:
        return self._choose_option(
            *["y"] * 6, "log(y)", "I(y / 10)", "won", "cbind(h, 100 - h)", "I(y > 5)", "y + 1"
        )

    def _generate_right_side(self) -> str:
        if self._rng.random() < 0.07:
            return self._fill_template(
                [".", ". - g - won", ". - h + x:a", "0 + . - z", ". - g + <offset>"]
            )
        summands = [self._generate_terms(self._rng.randint(1, 2))]
        for template, probability in [("<offset>", 0.15), ("<group>", 0.17)] * 2:
            if self._rng.random() < probability:
                summands.append(self._fill_template([template]))
        self._rng.shuffle(summands)
        prefix, suffix = self._rng.choice(
            [*[("", "")] * 6, ("0 + ", ""), ("-1 + ", ""), ("", " - 1")]
        )
        return prefix + " + ".join(summands) + suffix

    def _generate_update(self, formula: str) -> str:
        templates = [". + <terms>", "<terms> + .", ". - 1", ". + 1", ". + <offset>", "."]
        if self._has_group:
            group = formula[formula.rfind("(", 0, formula.rfind("|")) :].partition(")")[0] + ")"
            if group.startswith("(1 |") and group.count("(") == 1:
                templates += [f". + {group}", f". - {group}"] * 2
        else:
            templates += [". * <variable>", ".^2", "(. + <variable>)^2", "flag/(.)"]
        if " . " not in f"{formula} ":
            templates.append(". + <group>")
        templates += [f". - {name}" for name in ("x", "z", "a", "b") if f" {name} " in formula]
        responses = [".", ".", "", "sqrt(y)"]
        if not formula.startswith(("won", "cbind")):
            responses += ["log(. + 1)", "I(2 * .)"]
        return f"{self._choose_option(*responses)} ~ {self._fill_template(templates, 2)}"
