#pragma once

#include <memory>

#include "elements/publish/brokers/broker.hpp"
#include "elements/publish/brokers/spool_keeper.hpp"
#include "elements/publish/destination.hpp"

namespace sluice::gst {

/// Elements with equal settings share one connection and one spool.
struct BrokerSettings {
  brokers::Broker broker;
  brokers::SpoolSettings spool;

  bool operator==(const BrokerSettings&) const = default;
};

/// News of the connection goes to one of its users only.
std::unique_ptr<Destination> open_broker(const BrokerSettings& settings, Destination::Owner owner);

}  // namespace sluice::gst
