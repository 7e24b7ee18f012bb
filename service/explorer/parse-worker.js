// Parses a reply of many MB, and hands its tokens to the page a few thousand at a time.

const TOKENS_A_MESSAGE = 4000;

onmessage = ({ data }) => {
  const { tokens, ...rest } = JSON.parse(new TextDecoder().decode(data));
  for (let start = 0; start < tokens.length; start += TOKENS_A_MESSAGE) {
    postMessage(tokens.slice(start, start + TOKENS_A_MESSAGE));
  }
  postMessage(rest);
};
