export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const TIMEOUT_MS = 8000;

export const setToken = (token) => sessionStorage.setItem("token", token);

/** GET the path, or POST the body to it. An error's status is 0 if the server did not answer. */
export async function api(path, body) {
  const token = sessionStorage.getItem("token");
  let response;
  try {
    response = await fetch(`v1/${path}`, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
  } catch {
    throw new ApiError(0, "The server does not answer. Start it again with smsfilter serve.");
  }
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new ApiError(response.status, answer.detail[0]?.msg ?? answer.detail);
  return answer;
}
