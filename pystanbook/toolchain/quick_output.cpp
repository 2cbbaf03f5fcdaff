// Linked into every program. At 17 digits, which name a double exactly, streams write the shortest
// text that does so instead: the same numbers, several times as fast.
#include <algorithm>
#include <charconv>
#include <ios>
#include <locale>

namespace {
struct Shortest : std::num_put<char> {
  iter_type do_put(iter_type out, std::ios_base& stream, char fill, double value) const override {
    const auto styled = stream.floatfield | stream.showpoint | stream.showpos | stream.uppercase;
    if (stream.precision() < 17 || stream.width() || (stream.flags() & styled))
      return std::num_put<char>::do_put(out, stream, fill, value);
    char text[32];
    return std::copy(text, std::to_chars(text, text + sizeof text, value).ptr, out);
  }
};
const std::locale before = std::locale::global(std::locale(std::locale::classic(), new Shortest));
}  // namespace
