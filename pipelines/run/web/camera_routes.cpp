#include "pipelines/run/camera_probe.hpp"
#include "pipelines/run/web/routes.hpp"

namespace sluice::run {

Routes camera_routes(Site& site) {
  using Lane = SlowResponse::Lane;
  using Names = Route::Names;
  const auto changeable = [&site]() -> Site& {
    require(!site.is_sharded(), Cause::not_allowed, "{}", kShardedCameras);
    return site;
  };
  return {
      {"GET",
       "/api/v1/cameras",
       {},
       Lane::status,
       [&site](const Request& /*request*/, const Names& /*names*/) { return json_response(site.list()); }},
      {"GET",
       "/api/v1/cameras/*",
       {},
       Lane::status,
       [&site](const Request& /*request*/, const Names& names) {
         return json_response(site.camera(names[0]));
       }},
      {"PUT",
       "/api/v1/cameras/*",
       {},
       Lane::changes,
       [changeable](const Request& request, const Names& names) {
         const bool is_new = changeable().put(names[0], json_in(request));
         return json_response(changeable().camera(names[0]), is_new ? 201 : 200);
       }},
      {"DELETE",
       "/api/v1/cameras/*",
       {},
       Lane::changes,
       [changeable](const Request& /*request*/, const Names& names) {
         changeable().remove(names[0]);
         return Response{204};
       }},
      {"DELETE",
       "/api/v1/cameras/*/changes",
       {},
       Lane::changes,
       [changeable](const Request& /*request*/, const Names& names) {
         changeable().reset(names[0]);
         return Response{204};
       }},
      {"POST",
       "/api/v1/camera-test",
       {},
       Lane::probes,
       [changeable](const Request& request, const Names& /*names*/) {
         changeable();
         return json_response(probe_camera(json_in(request)));
       }},
  };
}

}  // namespace sluice::run
