// Asks the server. A refusal becomes an Error with the server's reason.

async function send(path, body, signal) {
  const headers = { "content-type": "application/json" };
  const options = body && { method: "POST", headers, body: JSON.stringify(body) };
  const reply = await fetch(`api/${path}`, { ...options, signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("The server does not answer.");
  });
  if (reply.ok) return reply;
  const refusal = await reply.json().catch(() => ({ error: reply.statusText }));
  throw new Error(refusal.error);
}

export const ask = async (path, body, signal) => (await send(path, body, signal)).json();

// Yields each view of a search. Aborting `signal` stops the search on the server too.
export async function* stream(path, body, signal) {
  const reply = await send(path, body, signal);
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const view of lines.map((line) => JSON.parse(line))) {
      signal.throwIfAborted();
      if (view.error) throw new Error(view.error);
      yield view;
    }
  }
}
