const NO_ANSWER = "The lab is not answering. Reload the page, or if it has stopped, start it again with: hornbeam lab";

/** Resolves to the server's answer, or throws its message. Without a body it is a GET. */
export async function ask(path, body, type = "application/json") {
  const options = body === undefined ? {} : { method: "POST", body, headers: { "Content-Type": type } };
  let response, answer;
  try {
    response = await fetch(path, options);
    answer = await response.json();
  } catch {
    throw new Error(response?.ok === false ? `The lab refused the request, with status ${response.status}.` : NO_ANSWER);
  }
  if (!response.ok) throw new Error(answer.error || NO_ANSWER);
  return answer;
}
