#include "core/import/einsum.hpp"

#include <algorithm>

#include "core/graph/ops/support.hpp"

namespace sluice::importing {
namespace {

using namespace ops;

constexpr size_t kMaxOperands = 64;

/// A value with one letter for each axis. The axes of an ellipsis have the codes from 1, counted from its
/// end.
struct Term {
  Expr value;
  std::string letters;

  [[nodiscard]] int64_t axis(char letter) const { return static_cast<int64_t>(letters.find(letter)); }
};

bool has(std::string_view letters, char letter) { return letters.find(letter) != std::string_view::npos; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::string spell_out(std::string_view text, int64_t ellipsis_axes) {
  const size_t dots = text.find("...");
  std::string letters(text);
  if (dots != std::string_view::npos) letters.erase(dots, 3);
  require(std::ranges::all_of(letters, is_letter), "'{}' is not a list of letters", text);
  for (int64_t code = 1; dots != std::string_view::npos && code <= ellipsis_axes; ++code)
    letters.insert(dots, 1, static_cast<char>(code));
  return letters;
}

/// Those of `letters` that are, or are not, among `others`.
std::string filtered(std::string letters, std::string_view others, bool among) {
  std::erase_if(letters, [&](char letter) { return has(others, letter) != among; });
  return letters;
}

/// `letters` are all of the term's.
Expr arranged(const Term& term, std::string_view letters) {
  Ints order;
  for (const char letter : letters) order.push_back(term.axis(letter));
  return transpose(term.value, order);
}

Shape sizes_of(const Term& term, std::string_view letters) {
  Shape sizes;
  for (const char letter : letters) sizes.push_back(term.value.size(term.axis(letter)));
  return sizes;
}

Term take_diagonals(Term term) {
  for (int64_t second = std::ssize(term.letters); second-- > 0;) {
    const int64_t first = term.axis(term.letters[second]);
    if (first == second) continue;
    const int64_t size = term.value.size(first);
    require(size == term.value.size(second), "a repeated letter stands for sizes that differ");
    Ints order = counting(0, term.value.rank());
    order.erase(order.begin() + second);
    order.insert(order.begin() + first, second);
    const Expr adjacent = transpose(term.value, order);
    Shape flat = adjacent.shape();
    flat.erase(flat.begin() + first);
    flat[first] *= size;
    term.value = slice(reshape(adjacent, flat), first, 0, size, size + 1);
    term.letters.erase(second, 1);
  }
  return term;
}

Term summed_but_for(const Term& term, std::string_view kept) {
  Ints axes;
  for (const char letter : filtered(term.letters, kept, false)) axes.push_back(term.axis(letter));
  return {squeeze(reduce(ReduceKind::sum, term.value, axes), axes), filtered(term.letters, kept, true)};
}

Term product(Term a, Term b, const std::string& kept) {
  a = summed_but_for(a, b.letters + kept);
  b = summed_but_for(b, a.letters + kept);
  const std::string shared = filtered(a.letters, b.letters, true);
  const std::string batch = filtered(shared, kept, true);
  const std::string inner = filtered(shared, kept, false);
  const std::string rows = filtered(a.letters, shared, false);
  const std::string columns = filtered(b.letters, shared, false);
  const Shape depth = broadcast_shapes(sizes_of(a, inner), sizes_of(b, inner));
  const auto matrices = [&](const Term& term, const std::string& letters, const Shape& first,
                            const Shape& second) {
    const Shape outer = sizes_of(term, batch);
    return reshape(broadcast(arranged(term, batch + letters), joined(joined(outer, first), second)),
                   joined(outer, {element_count(first), element_count(second)}));
  };
  const Expr left = matrices(a, rows + inner, sizes_of(a, rows), depth);
  const Expr right = matrices(b, inner + columns, depth, sizes_of(b, columns));
  const Expr y = inner.empty() ? left * right : matmul(left, right);
  const Shape shape = joined(axes_between(y.shape(), 0, batch.size()), sizes_of(a, rows));
  return {reshape(y, joined(shape, sizes_of(b, columns))), batch + rows + columns};
}

/// The ellipsis, then the letters that occur once in alphabetical order.
std::string implied_result(std::string inputs) {
  std::ranges::sort(inputs);
  std::string result = "...";
  for (const char letter : inputs) {
    if (is_letter(letter) && inputs.find(letter) == inputs.rfind(letter)) result += letter;
  }
  return result;
}

}  // namespace

Expr einsum(std::string_view equation, const Exprs& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow);
  require(std::ranges::count(inputs, ',') + 1 == std::ssize(ids(operands)) && operands.size() <= kMaxOperands,
          "the equation '{}' does not fit {} operands", equation, operands.size());
  std::vector<Term> terms;
  std::string all;
  int64_t ellipsis_axes = 0;
  size_t start = 0;
  for (const Expr operand : operands) {
    const std::string part = inputs.substr(start, inputs.find(',', start) - start);
    start += part.size() + 1;
    const int64_t unnamed = operand.rank() - std::ssize(spell_out(part, 0));
    const Term term{operand, spell_out(part, unnamed)};
    if (std::ssize(term.letters) != operand.rank() || !operand.is_static())
      fail("'{}' does not fit {}", part, to_string(operand.type()));
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    all += term.letters;
    terms.push_back(take_diagonals(term));
  }
  const std::string result =
      spell_out(arrow == std::string::npos ? implied_result(inputs) : text.substr(arrow + 2), ellipsis_axes);
  require(filtered(result, all, false).empty(), "the result of '{}' has a letter that no operand has",
          equation);

  Term total = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string kept = result;
    for (const Term& later : std::span(terms).subspan(next + 1)) kept += later.letters;
    total = product(total, terms[next], kept);
  }
  return arranged(summed_but_for(total, result), result);
}

}  // namespace sluice::importing
