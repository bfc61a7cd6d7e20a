#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/parse.hpp"
#include "core/import/onnx/model.hpp"
#include "core/import/onnx/sluice_onnx.pb.h"

namespace sluice::onnx {
namespace {

namespace schema = onnx_schema;
template <class T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(const std::string& domain, const std::string& name) {
  return is_standard(domain) ? name : domain + '.' + name;
}

int64_t standard_opset(const Repeated<schema::OperatorSetIdProto>& opsets) {
  int64_t newest = 0;
  for (const auto& opset : opsets) {
    if (is_standard(opset.domain())) newest = std::max(newest, opset.version());
  }
  return newest;
}

uint64_t parse_offset(const std::string& text) {
  const std::optional<uint64_t> number = parse_number<uint64_t>(text);
  require(number.has_value(), "'{}' is not a file offset", text);
  return *number;
}

template <class T>
Tensor from_field(const google::protobuf::RepeatedField<T>& field, Element stored, const Type& type) {
  require(field.size() == type.count(), "it holds {} values where its shape has {}", field.size(),
          type.count());
  const Tensor wide = Tensor::copy_of({stored, type.shape}, field.data());
  if (stored != Element::i32 || !is_float(type.element)) return wide.cast(type.element);
  return Tensor::copy_of(type, wide.cast(Element::u16).data());  // 16-bit floats are stored as their bits
}

Declared read_declared(const schema::ValueInfoProto& info) {
  const auto& tensor = info.type().tensor_type();
  Declared declared{info.name(), {}, tensor.has_shape()};
  in_context(info.name(), [&] {
    require(info.type().has_tensor_type(), "only tensors are supported, not sequences, maps or optionals");
    declared.type.element = element_of(tensor.elem_type());
    for (const auto& dim : tensor.shape().dim()) {
      declared.type.shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : kDynamic);
    }
    check_limits(declared.type);
  });
  return declared;
}

class Parser {
 public:
  Parser(ModelFiles& files, const Repeated<schema::OperatorSetIdProto>& opsets) : files_(files) {
    use(opsets);
  }

  void use(const Repeated<schema::OperatorSetIdProto>& opsets) {
    for (const auto& opset : opsets) opsets_[qualified(opset.domain(), "")] = opset.version();
  }

  /// The types of a nested body's inputs and outputs follow from its use, so they are not read.
  Body read_graph(const schema::GraphProto& graph, bool nested) {
    Body body;
    for (const auto& tensor : graph.initializer()) body.initializers[tensor.name()] = read_tensor(tensor);
    for (const auto& sparse : graph.sparse_initializer())
      body.initializers[sparse.values().name()] = read_sparse(sparse);
    const auto declare = [&](const auto& info) {
      return nested ? Declared{info.name()} : read_declared(info);
    };
    for (const auto& input : graph.input()) {
      if (!body.initializers.contains(input.name())) body.inputs.push_back(declare(input));
    }
    for (const auto& output : graph.output()) {
      body.outputs.push_back(output.has_type() ? declare(output) : Declared{output.name(), {}, false});
    }
    read_nodes(graph.node(), body);
    return body;
  }

  Function read_function(const schema::FunctionProto& proto) {
    use(proto.opset_import());
    Function function;
    for (const std::string& name : proto.input()) function.body.inputs.push_back({name});
    for (const std::string& name : proto.output()) function.body.outputs.push_back({name});
    for (const auto& attribute : proto.attribute_proto())
      function.defaults.push_back(read_attribute(attribute));
    read_nodes(proto.node(), function.body);
    return function;
  }

 private:
  void read_nodes(const Repeated<schema::NodeProto>& nodes, Body& body) {
    for (const auto& proto : nodes) {
      const auto opset = opsets_.find(qualified(proto.domain(), ""));
      Node node{proto.name(),
                qualified(proto.domain(), proto.op_type()),
                proto.overload(),
                opset == opsets_.end() ? 0 : opset->second,
                {proto.input().begin(), proto.input().end()},
                {proto.output().begin(), proto.output().end()}};
      for (const auto& attribute : proto.attribute()) node.attributes.push_back(read_attribute(attribute));
      body.nodes.push_back(std::move(node));
    }
    put_in_order(body);
  }

  Attribute read_attribute(const schema::AttributeProto& proto) {
    using Kind = schema::AttributeProto;
    Attribute attribute{proto.name(),
                        proto.ref_attr_name(),
                        {proto.ints().begin(), proto.ints().end()},
                        {proto.floats().begin(), proto.floats().end()},
                        {proto.strings().begin(), proto.strings().end()}};
    // A proto3 writer leaves out a value of zero.
    if (proto.has_i() || proto.type() == Kind::INT) attribute.ints.push_back(proto.i());
    if (proto.has_f() || proto.type() == Kind::FLOAT) attribute.floats.push_back(proto.f());
    if (proto.has_s() || proto.type() == Kind::STRING) attribute.strings.push_back(proto.s());
    if (proto.has_t()) attribute.tensor = read_tensor(proto.t());
    if (proto.has_sparse_tensor()) attribute.tensor = read_sparse(proto.sparse_tensor());
    if (proto.has_g()) attribute.body = std::make_shared<Body>(read_graph(proto.g(), true));
    return attribute;
  }

  std::string_view external_bytes(const schema::TensorProto& proto, uint64_t length) {
    std::string location;
    uint64_t offset = 0;
    for (const auto& entry : proto.external_data()) {
      if (entry.key() == "location") location = entry.value();
      if (entry.key() == "offset") offset = parse_offset(entry.value());
      if (entry.key() == "length") length = parse_offset(entry.value());
    }
    return files_.weights(location, offset, length);
  }

  Tensor read_data(const schema::TensorProto& proto) {
    const Type type{element_of(proto.data_type()), {proto.dims().begin(), proto.dims().end()}};
    check_limits(type);
    const bool external = proto.data_location() == schema::TensorProto::EXTERNAL;
    if (external || proto.has_raw_data()) {
      const std::string_view bytes = external ? external_bytes(proto, type.bytes()) : proto.raw_data();
      require(bytes.size() == type.bytes(), "it holds {} bytes where its type has {}", bytes.size(),
              type.bytes());
      const Element stored = type.element == Element::boolean ? Element::u8 : type.element;
      return Tensor::copy_of({stored, type.shape}, bytes.data()).cast(type.element);
    }
    switch (type.element) {
      case Element::f32: return from_field(proto.float_data(), Element::f32, type);
      case Element::f64: return from_field(proto.double_data(), Element::f64, type);
      case Element::i64: return from_field(proto.int64_data(), Element::i64, type);
      case Element::u32:
      case Element::u64: return from_field(proto.uint64_data(), Element::u64, type);
      default: return from_field(proto.int32_data(), Element::i32, type);
    }
  }

  Tensor read_tensor(const schema::TensorProto& proto) {
    return in_context("tensor '" + proto.name() + "'", [&] { return read_data(proto); });
  }

  /// Each value has either one flat index or one index per axis.
  Tensor read_sparse(const schema::SparseTensorProto& proto) {
    const Tensor values = read_tensor(proto.values());
    const Ints indices = read_tensor(proto.indices()).to_ints();
    Tensor dense({values.element(), {proto.dims().begin(), proto.dims().end()}});
    const Shape space = proto.indices().dims_size() == 1 ? Shape{dense.count()} : dense.shape();
    require(indices.size() == values.count() * space.size(),
            "a sparse tensor's indices do not match its values");
    const size_t bytes = size_of(values.element());
    auto index = indices.begin();
    for (int64_t i = 0; i < values.count(); ++i) {
      int64_t offset = 0;
      for (const int64_t size : space) {
        require(*index >= 0 && *index < size, "a sparse tensor's index is out of range");
        offset = offset * size + *index++;
      }
      std::copy_n(values.data() + i * bytes, bytes, dense.data() + offset * bytes);
    }
    return dense;
  }

  ModelFiles& files_;
  std::map<std::string, int64_t> opsets_;
};

}  // namespace

Element element_of(int64_t data_type) {
  using enum Element;
  constexpr std::array<std::optional<Element>, 17> kElements{
      std::nullopt, f32, u8,  i8,  u16, i16,          i32,          i64, std::nullopt,
      boolean,      f16, f64, u32, u64, std::nullopt, std::nullopt, bf16};
  require(data_type >= 0 && data_type < std::ssize(kElements) && kElements.at(data_type),
          "the ONNX element type {} is not supported (no strings, complex numbers, 8-bit floats or narrower "
          "types)",
          data_type);
  return *kElements.at(data_type);
}

bool starts_as_model(std::string_view contents) {
  using Wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream stream(
      reinterpret_cast<const uint8_t*>(contents.data()),
      static_cast<int>(std::min<size_t>(contents.size(), INT32_MAX)));
  uint32_t tag = stream.ReadTag();
  if (Wire::GetTagFieldNumber(tag) != schema::ModelProto::kIrVersionFieldNumber) return false;
  const uint32_t graph =
      Wire::MakeTag(schema::ModelProto::kGraphFieldNumber, Wire::WIRETYPE_LENGTH_DELIMITED);
  while (tag != 0 && tag < graph && Wire::SkipField(&stream, tag)) tag = stream.ReadTag();
  return tag == graph;
}

Model parse_model(ModelFiles& files) {
  schema::ModelProto proto;
  require(proto.ParseFromString(files.model().contents),
          "this is not an ONNX model, or it is cut short, damaged or nested more than {} deep", kMaxNesting);
  require(proto.graph().output_size() > 0,
          "this is not an ONNX model, or it is cut short: it has no outputs");
  require(proto.opset_import_size() > 0, "the model is cut short or damaged: it names no opset");
  Model model{Parser(files, proto.opset_import()).read_graph(proto.graph(), false)};
  if (!model.main.captures.empty()) fail("nothing produces the value '{}'", model.main.captures[0]);
  model.opset = standard_opset(proto.opset_import());
  for (const auto& function : proto.functions()) {
    model.opset = std::max(model.opset, standard_opset(function.opset_import()));
    model.functions[{qualified(function.domain(), function.name()), function.overload()}] =
        Parser(files, proto.opset_import()).read_function(function);
  }
  for (const auto& entry : proto.metadata_props()) model.metadata.push_back({entry.key(), entry.value()});
  return model;
}

}  // namespace sluice::onnx
