// Requests to the server, and the token that some of them need.

export class Refused extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

export async function request(path, query = {}) {
  const headers = token.get() ? { Authorization: `Bearer ${encodeURIComponent(token.get())}` } : {};
  const response = await fetch(`v1/${path}?${new URLSearchParams(query)}`, { headers });
  if (response.ok) return response;
  if (response.status === 401) token.forget();
  const problem = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Refused(response.status, problem.detail);
}

export const get = async (path, query) => (await request(path, query)).json();

export async function getPage(path, query) {
  const response = await request(path, query);
  return { items: await response.json(), total: Number(response.headers.get("X-Total-Count")) };
}

/** What every page needs. Names are fetched only when members are added or the federation is amended. */
export const known = { federation: null, decimals: null, names: new Map() };

export async function learn() {
  const before = known.federation;
  known.federation = await get("federation");
  known.decimals ??= (await get("token")).decimals;
  if (known.names.size !== known.federation.members || before?.amendments !== known.federation.amendments) {
    known.names = new Map((await get("peers")).map((peer) => [peer.address, peer.name]));
  }
}
