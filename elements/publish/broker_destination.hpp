#pragma once

#include <memory>

#include "elements/publish/brokers/broker.hpp"
#include "elements/publish/brokers/spool_keeper.hpp"
#include "elements/publish/destination.hpp"

namespace sluice::gst {

/// Elements with equal routes share one connection and one spool.
struct Route {
  brokers::Broker broker;
  brokers::SpoolSettings spool;

  bool operator==(const Route&) const = default;
};

/// News of the route goes to one of its users only.
std::unique_ptr<Destination> open_broker(const Route& route, Destination::Owner owner);

}  // namespace sluice::gst
