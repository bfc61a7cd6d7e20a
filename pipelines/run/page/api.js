// Addresses of the worker and of the page's own views, and requests.

/** Empty values are left out, and a list repeats its key. */
function queryOf(values) {
  const pairs = Object.entries(values).flatMap(([key, value]) => [value].flat().map((item) => [key, item]));
  return new URLSearchParams(pairs.filter(([, value]) => value)).toString();
}

/**
 * Under the page's own folder, which a proxy may have moved, and without the login of the address bar, which
 * fetch would refuse.
 */
export function address(path, query = {}) {
  const url = new URL(path.replace(/^\//, ""), location.origin + location.pathname);
  url.search = queryOf(query);
  return url.href;
}

export const viewAddress = (view, query = {}) => `#${view}${queryOf(query) && "?"}${queryOf(query)}`;
export const cameraPath = (name) => `api/v1/cameras/${encodeURIComponent(name)}`;

/** Gives the response, or throws an error in the worker's words. */
export async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("Sluice does not answer.");
  });
  if (response.ok) return response;
  const {error} = await response.json().catch(() => ({}));
  throw new Error(error ?? `The answer was ${response.status} ${response.statusText}`);
}

export const get = async (path, query, signal) => (await request(address(path, query), {signal})).json();

export async function send(method, path, body) {
  const content = body && {headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)};
  const response = await request(address(path), {method, ...content});
  return response.status === 204 ? null : response.json();
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
