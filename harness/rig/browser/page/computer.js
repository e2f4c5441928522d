// Requests to the computer. Plain POSTs, because iOS may refuse a WebSocket to a self-signed certificate that
// it has accepted for the page.

const REQUEST_LIMIT_MS = 8000;

// The computer answered, and said no. Any other failure of a request means that it was not reached.
export class Refusal extends Error {}
export class WrongLink extends Refusal {}

export const randomId = () => Array.from(crypto.getRandomValues(new Uint32Array(2)), (n) => n.toString(16)).join("");

function deviceId() {
  try {
    return (localStorage.device ??= randomId());
  } catch {
    return randomId(); // the browser blocks storage
  }
}

const sender = { page: randomId(), device: deviceId() };

export const address = (path, query) => `${path}?${new URLSearchParams({ ...sender, ...query })}`;

async function request(url, options) {
  const response = await fetch(url, options);
  if (response.ok) return await response.json();
  if (response.status === 403) throw new WrongLink("This link is not valid.");
  throw new (response.status === 408 ? Error : Refusal)(await response.text());
}

async function briefly(url, options) {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), REQUEST_LIMIT_MS);
  return await request(url, { ...options, signal: abort.signal }).finally(() => clearTimeout(timer));
}

export const get = (path) => briefly(path);
export const post = (path, query, body) => briefly(address(path, query), { method: "POST", body });
export const postFile = (file) => request(address("upload", { name: file.name }), { method: "POST", body: file });
