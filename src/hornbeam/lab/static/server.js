const NO_REPLY = "The lab is not answering. Reload the page, or if it has stopped, start it again with: hornbeam lab";

/** Resolves to the server's reply, or throws its message. Without a body it is a GET. */
export async function ask(path, body, type = "application/json") {
  const options = body === undefined ? {} : { method: "POST", body, headers: { "Content-Type": type } };
  let response, reply;
  try {
    response = await fetch(path, options);
    reply = await response.json();
  } catch {
    throw new Error(response?.ok === false ? `The lab refused the request, with status ${response.status}.` : NO_REPLY);
  }
  if (!response.ok) throw new Error(reply.error || NO_REPLY);
  return reply;
}
