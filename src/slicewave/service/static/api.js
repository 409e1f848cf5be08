// Requests to the controller's HTTP API.

const READ_TIMEOUT_MS = 15_000;
const CHANGE_TIMEOUT_MS = 600_000; // a failure or a drain takes as long as moving all that it affects
const COLLECTION_BY_EVENT = { failed: "failures", drained: "drains" };

// Returns the parsed response. Parameters with a falsy value are omitted.
// A thrown error has a `status` only if it is an error response from the controller.
export async function sendRequest(path, parameters = {}, method = "GET") {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const headers = { authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const signal = AbortSignal.timeout(method === "GET" ? READ_TIMEOUT_MS : CHANGE_TIMEOUT_MS);
  const response = await fetch(`${path}?${query}`, { method, headers, signal });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.reason), { status: body.code && response.status });
  return body;
}

// Returns the path of the endpoint for `event`, "failed" or "drained", of a node or link.
export const getEventPath = ({ kind, id }, event) => `v1/${COLLECTION_BY_EVENT[event]}/${kind}s/${encodeURIComponent(id)}`;
