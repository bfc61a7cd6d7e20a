#include "core/import/tflite/model.hpp"

#include <algorithm>
#include <cmath>

#include "core/graph/ops/support.hpp"

namespace sluice::tflite {
namespace {

constexpr uint32_t kVersion = 3;
constexpr std::string_view kDamaged = "the TFLite file is cut short or damaged; download or copy it again";

Element element_of(schema::TensorType type) {
  using enum schema::TensorType;
  switch (type) {
    case COMPLEX64:
    case FLOAT32: return Element::f32;
    case FLOAT16: return Element::f16;
    case BFLOAT16: return Element::bf16;
    case COMPLEX128:
    case FLOAT64: return Element::f64;
    case INT4:
    case INT8: return Element::i8;
    case UINT8: return Element::u8;
    case INT16: return Element::i16;
    case UINT16: return Element::u16;
    case INT32: return Element::i32;
    case UINT32: return Element::u32;
    case INT64: return Element::i64;
    case UINT64: return Element::u64;
    case BOOL: return Element::boolean;
    default: fail("the type {} ({}) is not supported", static_cast<int>(type), EnumNameTensorType(type));
  }
}

/// Files do not always align these lists, and the verifier does not ask it.
Ints unaligned_ints(const flatbuffers::Vector<int64_t>* list) {
  if (count_of(list) == 0) return {};
  return Tensor::copy_of({Element::i64, {list->size()}}, list->Data()).to_ints();
}

}  // namespace

std::string text_of(const flatbuffers::String* text) { return flatbuffers::GetString(text); }

Model::Model(std::string_view contents) : contents_(contents) {
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(contents_.data()),
                                 std::min<size_t>(contents_.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  require(schema::VerifyModelBuffer(verifier), "{}", kDamaged);
  require(root().version() == kVersion, "the file is of TFLite version {}, and Sluice reads version {}",
          root().version(), kVersion);
  // A file that was cut among the weights after the FlatBuffer is refused now, not when they are first used.
  for (size_t i = 0; i < count_of(root().buffers()); ++i) static_cast<void>(buffer(i));
}

std::string_view Model::stored(const flatbuffers::Vector<uint8_t>* within, uint64_t offset,
                               uint64_t size) const {
  if (offset > 1) {
    require(offset <= contents_.size() && size <= contents_.size() - offset, "{}", kDamaged);
    return contents().substr(offset, size);
  }
  if (within == nullptr) return {};
  return {reinterpret_cast<const char*>(within->data()), within->size()};
}

std::string_view Model::buffer(int64_t index) const {
  if (index == 0 && count_of(root().buffers()) == 0) return {};
  const schema::Buffer& found = entry_of(root().buffers(), index, "buffer");
  return stored(found.data(), found.offset(), found.size());
}

std::string_view Model::custom_options(const schema::Operator& op) const {
  return stored(op.custom_options(), op.large_custom_options_offset(), op.large_custom_options_size());
}

std::string Model::type_of(const schema::Operator& op) const {
  const schema::OperatorCode& code = code_of(op);
  const auto builtin = std::max(code.builtin_code(), static_cast<schema::BuiltinOperator>(code.short_code()));
  if (builtin == schema::BuiltinOperator::CUSTOM) return text_of(code.custom_code());
  const std::string name = EnumNameBuiltinOperator(builtin);
  return name.empty() ? fmt::format("builtin op {}", static_cast<int>(builtin)) : name;
}

Type declared_type(const schema::Tensor& tensor) {
  Type type{element_of(tensor.type()),
            ints_of(count_of(tensor.shape_signature()) > 0 ? tensor.shape_signature() : tensor.shape())};
  if (tensor.type() == schema::TensorType::COMPLEX64 || tensor.type() == schema::TensorType::COMPLEX128)
    type.shape.push_back(2);
  check_limits(type);
  return type;
}

std::optional<Scales> scales_of(const schema::Tensor& tensor) {
  const schema::Quantization* given = tensor.quantization();
  if (given == nullptr) return std::nullopt;
  require(given->details_type() == schema::QuantizationDetails::NONE,
          "it is quantised in blocks or by a custom scheme, which is not supported; quantise the model with "
          "one scale for each tensor or channel");
  if (count_of(given->scale()) == 0) return std::nullopt;
  const Element element = element_of(tensor.type());
  if (is_float(element) || element == Element::boolean) return std::nullopt;

  Scales found{
      {given->scale()->begin(), given->scale()->end()}, unaligned_ints(given->zero_point()), given->axis()};
  if (found.scales == std::vector{0.0F}) return std::nullopt;  // how some converters say that there is none
  if (found.zero_points.empty()) found.zero_points = {0};
  require(std::ranges::all_of(found.scales, [](float scale) { return scale >= 0 && std::isfinite(scale); }),
          "a scale is negative or not finite");
  require(Tensor::ints(found.zero_points).cast(element).to_ints() == found.zero_points,
          "a zero point does not fit in {}", name_of(element));
  return found;
}

bool is_quantised(const schema::Tensor& tensor) {
  return scales_of(tensor) && size_of(element_of(tensor.type())) <= 2;
}

std::string label_of(const schema::SubGraph& subgraph, const schema::Operator& op) {
  if (count_of(op.outputs()) == 0) return "";
  // The converter joins the names of all the layers that it has fused.
  const std::string name = text_of(entry_of(subgraph.tensors(), op.outputs()->Get(0), "tensor").name());
  return name.empty() ? fmt::format("tensor_{}", op.outputs()->Get(0)) : name.substr(0, name.find(';'));
}

}  // namespace sluice::tflite
