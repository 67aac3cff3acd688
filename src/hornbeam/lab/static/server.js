/** Resolves to the server's answer, or throws its message. Without a body it is a GET. */
export async function ask(path, body, type = "application/json") {
  const options = body === undefined ? {} : { method: "POST", body, headers: { "Content-Type": type } };
  let response;
  try {
    response = await fetch(path, options);
  } catch {
    throw new Error("The lab is not answering. Start it again with: hornbeam lab");
  }
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
