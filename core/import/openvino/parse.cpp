#include <algorithm>
#include <charconv>
#include <pugixml.hpp>

#include "core/base/error.hpp"
#include "core/import/openvino/model.hpp"
#include "core/import/order.hpp"

namespace sluice::openvino {
namespace {

using Xml = pugi::xml_node;

Attributes attributes_of(Xml element) {
  Attributes attributes;
  for (const pugi::xml_attribute attribute : element.attributes())
    attributes.set(attribute.name(), attribute.value());
  return attributes;
}

/// Anything but a plain number, such as "?" or "1..8", is symbolic.
int64_t parse_size(std::string_view text) {
  int64_t size = kDynamic;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  require(error != std::errc::result_out_of_range, "the size {:.40} is absurdly large", text);
  return stop == text.data() + text.size() && size >= 0 ? size : kDynamic;
}

/// A tensor may have several names, with commas between them. The layer's own is the likeliest to be known.
std::string chosen_name(std::string_view list, const std::string& layer) {
  std::vector<std::string> names(1);
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i] == ',') {
      names.emplace_back();
    } else {
      names.back() += list[list.substr(i).starts_with("\\,") ? ++i : i];
    }
  }
  return list.empty() || std::ranges::count(names, layer) != 0 ? layer : std::ranges::min(names);
}

Declared read_port(Xml port, const std::string& layer) {
  Declared declared{chosen_name(port.attribute("names").value(), layer)};
  for (const Xml size : port.children("dim")) declared.type.shape.push_back(parse_size(size.text().get()));
  return declared;
}

/// Numbers the children of a layer's `input` or `output` by their ids.
std::map<int64_t, size_t> number_ports(Xml ports) {
  std::map<int64_t, size_t> numbers;
  for (const Xml port : ports.children("port"))
    require(numbers.emplace(attributes_of(port).integer("id"), numbers.size()).second,
            "two ports have one id");
  return numbers;
}

size_t look_up(const std::map<int64_t, size_t>& numbers, const Attributes& attributes,
               std::string_view name) {
  const auto found = numbers.find(attributes.integer(name));
  require(found != numbers.end(), "a connection has {}=\"{}\", and there is no such thing", name,
          attributes.text(name));
  return found->second;
}

std::vector<PortLink> read_links(Xml port_map, const char* side, const std::map<int64_t, size_t>& outer,
                                 const std::map<int64_t, size_t>& inner) {
  std::vector<PortLink> links;
  for (const Xml element : port_map.children(side)) {
    PortLink& link = links.emplace_back(PortLink{{}, 0, attributes_of(element)});
    if (link.attributes.integer("external_port_id") >= 0)
      link.outer = look_up(outer, link.attributes, "external_port_id");
    link.inner = look_up(inner, link.attributes, "internal_layer_id");
  }
  return links;
}

std::vector<size_t> needed_layers(const Body& body) {
  std::vector<size_t> roots = body.results;
  roots.insert(roots.end(), body.assigns.begin(), body.assigns.end());
  const auto describe = [&](size_t index) { return fmt::format("layer '{}'", body.layers[index].name); };
  const auto producers = [&](size_t index) {
    std::vector<size_t> layers;
    for (const Edge& edge : body.layers[index].inputs) {
      if (edge.layer >= body.layers.size()) fail("an input of {} is not connected", describe(index));
      layers.push_back(edge.layer);
    }
    return layers;
  };
  return importing::needed_in_order(body.layers.size(), roots, producers, describe);
}

/// A body, and what the ids in its part of the file stand for.
struct Numbered {
  Body body;
  std::map<int64_t, size_t> parameters;
  std::map<int64_t, size_t> results;
};

class Parser {
 public:
  explicit Parser(ModelFiles& files) : files_(files) {
    const std::string& name = files.model().name;
    weights_name_ = name.substr(0, name.rfind('.')) + ".bin";
  }

  Numbered read_body(Xml graph, int depth) {
    require(depth <= kMaxNesting, "graphs are nested more than {} deep", kMaxNesting);
    Numbered read;
    Body& body = read.body;
    std::map<int64_t, size_t> numbers;
    std::vector<Xml> elements;
    for (const Xml element : graph.child("layers").children("layer")) {
      const size_t index = body.layers.size();
      in_context(fmt::format("layer '{}'", element.attribute("name").value()), [&] {
        const int64_t id = attributes_of(element).integer("id");
        require(numbers.emplace(id, index).second, "another layer has its id");
        const Layer& layer = body.layers.emplace_back(read_layer(element, depth));
        if (layer.type == "Parameter") read.parameters.emplace(id, body.parameters.size());
        if (layer.type == "Parameter") body.parameters.push_back(index);
        if (layer.type == "Result") read.results.emplace(id, body.results.size());
        if (layer.type == "Result") body.results.push_back(index);
        if (layer.type == "Assign") body.assigns.push_back(index);
      });
      elements.push_back(element);
    }
    connect(body, graph.child("edges"), numbers, elements);
    body.order = needed_layers(body);
    if (depth == 0) declare_terminals(body, elements);
    return read;
  }

 private:
  static void connect(Body& body, Xml edges, const std::map<int64_t, size_t>& numbers,
                      const std::vector<Xml>& elements) {
    std::vector<std::map<int64_t, size_t>> inputs;
    std::vector<std::map<int64_t, size_t>> outputs;
    for (const Xml element : elements) {
      inputs.push_back(number_ports(element.child("input")));
      outputs.push_back(number_ports(element.child("output")));
    }
    for (const Xml element : edges.children("edge")) {
      const Attributes edge = attributes_of(element);
      const size_t from = look_up(numbers, edge, "from-layer");
      const size_t to = look_up(numbers, edge, "to-layer");
      Edge& input = body.layers[to].inputs[look_up(inputs[to], edge, "to-port")];
      require(input.layer == SIZE_MAX, "an input of layer '{}' is connected twice", body.layers[to].name);
      input = {from, look_up(outputs[from], edge, "from-port")};
    }
  }

  /// Only the layers at the model's ends need their types: an import works out the others.
  static void declare_terminals(Body& body, const std::vector<Xml>& elements) {
    const auto precision = [&](Edge edge) {
      const auto ports = elements[edge.layer].child("output").children("port");
      return element_named(std::next(ports.begin(), static_cast<ptrdiff_t>(edge.output))
                               ->attribute("precision")
                               .as_string("FP32"));
    };
    for (size_t index = 0; index < body.layers.size(); ++index) {
      Layer& layer = body.layers[index];
      if (layer.type == "ReadValue") layer.outputs[0].type.element = precision({index, 0});
      if (layer.type != "Result") continue;
      const Edge source = layer.inputs[0];
      const Layer& producer = body.layers[source.layer];
      Declared declared = producer.outputs[source.output];
      if (std::ranges::count(producer.outputs, declared.name, &Declared::name) > 1)
        declared.name += fmt::format(".{}", source.output);
      if (const pugi::xml_attribute own = elements[index].attribute("output_names"); *own.value() != 0)
        declared.name = chosen_name(own.value(), producer.name);
      declared.type.element = precision(source);
      layer.outputs = {declared};
    }
  }

  Layer read_layer(Xml element, int depth) {
    Layer layer{element.attribute("name").value(), element.attribute("type").value(),
                element.attribute("version").value(), 0, attributes_of(element.child("data"))};
    if (layer.version.starts_with("opset"))
      layer.opset = parse_size(std::string_view(layer.version).substr(5));
    layer.inputs.resize(number_ports(element.child("input")).size(), {SIZE_MAX});
    for (const Xml port : element.child("output").children("port"))
      layer.outputs.push_back(read_port(port, layer.name));

    const bool source = layer.type == "Parameter" || layer.type == "Const";
    const bool sink = layer.type == "Result" || layer.type == "Assign";
    require((!source || layer.inputs.empty()) && (!sink || layer.inputs.size() == 1) &&
                (!(source || layer.type == "ReadValue") || layer.outputs.size() == 1) &&
                (layer.type != "Result" || layer.outputs.empty()),
            "a {} cannot have {} inputs and {} outputs", layer.type, layer.inputs.size(),
            layer.outputs.size());
    if (source) {
      Declared& declared = layer.outputs[0];
      declared.has_shape = layer.attributes.text("shape") != "...";
      // A body's parameters may leave the type to their operands.
      declared.type = {layer.attributes.choice("element_type") == "dynamic" && depth > 0
                           ? Element::i64
                           : layer.attributes.element("element_type"),
                       {}};
      for (const std::string& size : layer.attributes.words("shape")) {
        if (declared.has_shape) declared.type.shape.push_back(parse_size(size));
      }
      check_limits(declared.type);
    }
    if (layer.type == "Const") layer.constant = read_constant(layer.attributes, layer.outputs[0].type);
    for (const std::string prefix : {"", "then_", "else_"}) {
      if (const Xml graph = element.child((prefix + "body").c_str()))
        layer.bodies.push_back(
            link(read_body(graph, depth + 1), element, element.child((prefix + "port_map").c_str())));
    }
    return layer;
  }

  static Body link(Numbered read, Xml layer, Xml port_map) {
    read.body.inputs = read_links(port_map, "input", number_ports(layer.child("input")), read.parameters);
    // Some releases wrote an output's number and others its id; both ascend with the outputs.
    std::map<int64_t, size_t> output_ports;
    for (const Xml element : port_map.children("output"))
      output_ports[attributes_of(element).integer("external_port_id")];
    output_ports.erase(output_ports.begin(), output_ports.lower_bound(0));
    for (size_t number = 0; auto& port : output_ports) port.second = number++;
    read.body.outputs = read_links(port_map, "output", output_ports, read.results);
    for (const Xml element : layer.child("back_edges").children("edge")) {
      const Attributes edge = attributes_of(element);
      read.body.back_edges[look_up(read.parameters, edge, "to-layer")] =
          look_up(read.results, edge, "from-layer");
    }
    return std::move(read.body);
  }

  Tensor read_constant(const Attributes& attributes, const Type& type) {
    const bool halves = attributes.text("element_type").substr(1) == "4";
    const uint64_t length = halves ? (type.bytes() + 1) / 2 : type.bytes();
    // An empty constant still takes a byte in the file.
    require(length == 0 || attributes.integer("size") == static_cast<int64_t>(length),
            "it has {} bytes where its type has {}", attributes.text("size"), length);
    if (length == 0) return Tensor(type);
    const std::string_view bytes = files_.weights(weights_name_, attributes.integer("offset"), length);
    // Constants may share their bytes, so a small file could otherwise ask for any amount of memory.
    constant_bytes_ += length;
    require(constant_bytes_ <= 16 * files_.weights(weights_name_).size() + (uint64_t{256} << 20U),
            "the constants repeat the weights absurdly often");
    if (!halves)
      return Tensor::copy_of({type.element == Element::boolean ? Element::u8 : type.element, type.shape},
                             bytes.data())
          .cast(type.element);
    Tensor wide(type);
    const int sign = type.element == Element::i8 ? 8 : 0;
    for (size_t i = 0; uint8_t & value : wide.as<uint8_t>()) {
      value =
          static_cast<uint8_t>((((static_cast<uint8_t>(bytes[i / 2]) >> (i % 2 * 4)) & 15) ^ sign) - sign);
      ++i;
    }
    return wide;
  }

  ModelFiles& files_;
  std::string weights_name_;
  uint64_t constant_bytes_ = 0;
};

void read_metadata(Xml parent, const std::string& prefix, std::vector<MetadataEntry>& entries) {
  constexpr size_t kMaxKeyLength = 256;  // which also bounds the depth
  for (const Xml child : parent.children()) {
    const std::string key = prefix + child.attribute("name").as_string(child.name());
    if (key.size() > kMaxKeyLength) continue;
    if (const pugi::xml_attribute value = child.attribute("value")) entries.push_back({key, value.value()});
    read_metadata(child, key + '/', entries);
  }
}

}  // namespace

Model parse_model(ModelFiles& files) {
  pugi::xml_document document;
  const std::string& text = files.model().contents;
  const pugi::xml_parse_result parsed = document.load_buffer(text.data(), text.size());
  require(static_cast<bool>(parsed), "the XML is cut short or damaged at byte {}: {}", parsed.offset,
          parsed.description());
  const Xml net = document.child("net");
  require(!net.empty(), "this XML file is not an OpenVINO model: it has no <net>");
  const int64_t version = attributes_of(net).integer("version");
  require(version >= 10,
          "this is an OpenVINO IR of version {}; convert the model again, to version 10 or later", version);
  Model model{Parser(files).read_body(net, 0).body};
  require(!model.main.results.empty(), "the model has no outputs");
  // OpenVINO gives a half-precision model of version 10 single-precision inputs and outputs.
  for (Layer& layer : model.main.layers) {
    if (version > 10 || (layer.type != "Parameter" && layer.type != "Result")) continue;
    Element& element = layer.outputs[0].type.element;
    if (element == Element::f16) element = Element::f32;
  }
  read_metadata(net.child("rt_info"), "", model.metadata);
  return model;
}

}  // namespace sluice::openvino
