// Talking to the server. The addresses are relative, so each carries the token of the page's own.

export async function ask(name, question) {
  const request = question && { method: "POST", body: JSON.stringify(question) };
  const response = await fetch(`api/${name}`, request).catch(() => {
    throw new Error("The dashboard's server does not answer. Run stoplab dashboard again and open its new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** A column of numbers, which travels as its type and the base64 of its bytes. */
export function column([type, text]) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Float32Array(type === "int8" ? new Int8Array(bytes.buffer) : bytes.buffer);
}

/** Run `job` one call at a time. Calls that come while it runs become one, so that a drag builds no queue. */
export function coalesced(job) {
  let running = false;
  let again = false;
  return async () => {
    again = true;
    if (running) return;
    running = true;
    try {
      while (again) {
        again = false;
        await job();
      }
    } finally {
      running = false;
    }
  };
}
