// The hours or days along a chart, with their labels.

import {addDays, daysBetween, hoursOf, longDate, shortDate} from "./site_time.js";

/** What tells the period of a count's `time` from the others. */
export const periodKey = (time, step) => (step === "day" ? time.slice(0, 10) : Date.parse(time));

/** Each period of these days, and any other that `counts` have: its `key`, its `name`, and a short `tick`. */
export function periodsOf({first, last, step}, counts) {
  if (step === "day") {
    return Array.from({length: daysBetween(first, last) + 1}, (_, index) => addDays(first, index))
      .map((date) => ({key: date, name: longDate(date), tick: shortDate(date)}));
  }
  const times = new Map([...hoursOf(first, last), ...counts.map((count) => count.time)].map((time) => [periodKey(time, step), time]));
  return [...times].sort(([a], [b]) => a - b).map(([key, time], index, all) => {
    const [date, clock] = [time.slice(0, 10), time.slice(11, 16)];
    // When clocks go back, an hour comes twice.
    const isRepeated = [all[index - 1], all[index + 1]].some((other) => other?.[1].startsWith(time.slice(0, 16)));
    const startsDay = !all[index - 1]?.[1].startsWith(date);
    return {
      key,
      name: `${longDate(date)}, ${clock}${isRepeated ? ` (UTC${time.slice(-6)})` : ""}`,
      tick: first === last ? clock : startsDay && shortDate(date),
    };
  });
}
