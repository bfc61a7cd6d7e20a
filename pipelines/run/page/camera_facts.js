// A camera's status and today's counts, in words.

import {viewAddress} from "./api.js";
import {badge, make, table} from "./dom.js";
import {videoOf} from "./screen.js";

const LOOKS = {up: "good", ended: "plain", connecting: "warning"};

/** Each stream that has a state, with the words that go before it. */
const streamsOf = (camera) => [
  ...camera.streams.map((stream) => [stream.media === "video" ? "" : "sound ", stream]),
  ...(camera.recorded ? [["main stream ", camera.recorded]] : []),
];

export const stateBadges = (camera) =>
  streamsOf(camera).map(([prefix, {state}]) => badge(prefix + state, LOOKS[state] ?? "bad"));

export const causes = (camera) =>
  [...new Set(streamsOf(camera).map(([, stream]) => stream.cause))].map((cause) => cause && make("p.cause", {}, cause));

const rateText = (stream) => `${stream.rate.toFixed(1)} results a second, ${Math.round(stream.age * 1000)} ms old`;
const objectsText = (camera) =>
  Object.entries(camera.objects).map(([label, count]) => `${count} ${label}`).join(", ") || "nothing";

export function glance(camera) {
  const video = videoOf(camera);
  return video?.state === "up" &&
    make("p.quiet", {}, `In sight: ${objectsText(camera)} · ${video.rate.toFixed(1)} results a second`);
}

export function details(camera) {
  const {frames = 0, decoded = 0, shed = 0, outages = 0} = camera.streams[0].source;
  const skipped = Object.values(camera.stages).reduce((sum, stage) => sum + (stage.skipped ?? 0), 0);
  const facts = [
    ["Address", camera.uri],
    ["Analysed size", camera.width > 0 && `${camera.width} × ${camera.height}`],
    ["In sight", videoOf(camera)?.state === "up" && objectsText(camera)],
    ...camera.streams.map((stream) => [stream.media === "video" ? "Video" : "Sound", stream.state === "up" && rateText(stream)]),
    ["Frames", `${frames}, of which ${skipped + shed + Math.max(decoded - frames - 1, 0)} were skipped`],
    ["Outages", `${outages}`],
  ];
  return make("dl", {}, facts.flatMap(([term, text]) => (text ? [make("dt", {}, term), make("dd", {}, text)] : [])));
}

/** `counts` are today's rows of the API, or null while they are not known. */
export function todayTable(camera, counts) {
  const row = (zone) => {
    const own = counts?.filter((count) => count.camera === camera.name && count.zone === zone.name);
    const sum = (key) => own?.reduce((total, count) => total + count[key], 0).toLocaleString() ?? "–";
    const link = make("a", {href: viewAddress("counts", {camera: camera.name, zone: zone.name})}, zone.name);
    return [link, sum("in"), sum("out"), zone.line ? "" : `${zone.inside}`];
  };
  const columns = camera.zones.every((zone) => zone.line) ? 3 : 4;
  return camera.zones.length > 0 &&
    table(["Today", "In", "Out", "Inside"].slice(0, columns), camera.zones.map((zone) => row(zone).slice(0, columns)));
}
