// Requests to the server, and the token that some of them need.

/** Has a message for people. Its status is 0 if the server did not answer. */
export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const PATIENCE_SECONDS = 30;

export const token = {
  get: () => sessionStorage.getItem("token"),
  forget: () => sessionStorage.removeItem("token"),
  async tryAndKeep(secret) {
    await get("access", {}, { secret });
    sessionStorage.setItem("token", secret);
  },
};

/** With `seconds` null, it waits as long as the server takes. */
async function request(path, query, read, { seconds = PATIENCE_SECONDS, secret = token.get() } = {}) {
  const headers = secret ? { Authorization: `Bearer ${encodeURIComponent(secret.toWellFormed())}` } : {};
  const signal = seconds && AbortSignal.timeout(1000 * seconds);
  let response;
  try {
    response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, { headers, signal });
    if (response.ok) return await read(response);
  } catch {
    throw new Failure(0, "The server does not answer. Check that it runs, and that you are online.");
  }
  if (response.status === 401) {
    token.forget();
    throw new Failure(401, "That is not this server's token.");
  }
  const { detail } = await response.json().catch(() => ({ detail: `the server, or a proxy before it, failed with HTTP ${response.status}` }));
  throw new Failure(response.status, `${detail.charAt(0).toUpperCase()}${detail.slice(1)}.`);
}

export const get = (path, query = {}, options = {}) => request(path, query, (response) => response.json(), options);
export const getFile = (path) => request(path, {}, (response) => response.blob(), { seconds: null });
export const getPage = (path, query) =>
  request(path, query, async (response) => ({ items: await response.json(), total: Number(response.headers.get("X-Total-Count")) }));

/** What every page needs. Names are fetched only when they may have changed. */
export const known = { generation: null, federation: null, decimals: null, names: new Map() };

export async function learn(generation) {
  const [before, federation] = [known.federation, await get("federation")];
  if (generation !== known.generation || before.members !== federation.members || before.amendments !== federation.amendments) {
    const [{ decimals }, peers] = await Promise.all([get("token"), get("peers")]);
    Object.assign(known, { decimals, names: new Map(peers.map((peer) => [peer.address, peer.name])) });
  }
  Object.assign(known, { generation, federation });
}
