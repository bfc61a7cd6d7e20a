// Times as the site's clock shows them, wherever the viewer is. A date is a text such as 2026-03-29.

const MINUTE = 60000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

let site = {};

/** Of a text that ends in an offset such as +05:30. */
function offsetIn(text) {
  const [, sign, hours, minutes] = /([+\-−])(\d\d):(\d\d)$/.exec(text) ?? ["", "+", 0, 0];
  return (sign === "+" ? 1 : -1) * (hours * HOUR + minutes * MINUTE);
}

function rulesOf(timeZone) {
  try {
    return new Intl.DateTimeFormat("en", {timeZone, timeZoneName: "longOffset"});
  } catch {
    return null;
  }
}

/** A zone that the browser does not know, or knows otherwise, is taken to keep the offset that it has now. */
export function setSiteClock(zone, now) {
  const rules = zone === site.zone ? site.rules : rulesOf(zone);
  site = {zone, now, rules: rules && offsetIn(rules.format(Date.parse(now))) === offsetIn(now) ? rules : null};
}

const offsetAt = (time) => offsetIn(site.rules ? site.rules.format(time) : site.now);

/** As the API writes a count's time: 2026-03-29T14:00:00+01:00. */
function siteText(time) {
  const offset = offsetAt(time);
  const offsetText = (offset < 0 ? "-" : "+") + new Date(Math.abs(offset)).toISOString().slice(11, 16);
  return new Date(time + offset).toISOString().slice(0, 19) + offsetText;
}

export const zoneName = () => (site.rules ? site.zone.replace("Etc/UTC", "UTC").replaceAll("_", " ") : `UTC${site.now.slice(-6)}`);
export const today = () => site.now.slice(0, 10);
export const addDays = (date, days) => new Date(Date.parse(date) + days * DAY).toISOString().slice(0, 10);
export const daysBetween = (first, last) => (Date.parse(last) - Date.parse(first)) / DAY;

const dateFormat = (parts) => new Intl.DateTimeFormat("en-GB", {timeZone: "UTC", day: "numeric", month: "short", ...parts});
const [SHORT_DATE, LONG_DATE] = [dateFormat({}), dateFormat({weekday: "short", year: "numeric"})];
export const shortDate = (date) => SHORT_DATE.format(Date.parse(date));
export const longDate = (date) => LONG_DATE.format(Date.parse(date)).replace(",", "");

/** An event's time, with its date unless that is today's. */
export function momentText(utc) {
  const [date, time] = siteText(Date.parse(utc)).slice(0, 19).split("T");
  return date === today() ? time : `${longDate(date)}, ${time}`;
}

/** The start of each hour of these days, of which one may have 23 or 25. */
export function hoursOf(first, last) {
  const startOfHour = (time) => time - ((((time + offsetAt(time)) % HOUR) + HOUR) % HOUR);
  const hours = [];
  for (let time = startOfHour(Date.parse(first) - DAY); ; time = startOfHour(time + HOUR)) {
    const text = siteText(time);
    if (text.slice(0, 10) > last) return hours;
    if (text.slice(0, 10) >= first) hours.push(text);
  }
}

export function durationText(seconds) {
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
