// Mixed attention's matrices as pictures, one pixel for each pair of tokens.

import { element, hideTooltip, largest, showTooltip, signed } from "./elements.js";

const CAPTIONS = { soft: "Soft", enhancement: "+ Enhancement", reduction: "− Reduction", combined: "= Combined" };

export function matrixPictures(matrices, tokens) {
  return Object.entries(CAPTIONS).map(([name, caption]) =>
    element("figure", {}, picture(matrices[name], tokens, name), element("figcaption", {}, caption)),
  );
}

function picture(matrix, tokens, name) {
  const size = matrix.length;
  const canvas = element("canvas", { width: size, height: size, role: "img", ariaLabel: `The ${name} matrix` });
  const context = canvas.getContext("2d");
  const colours = getComputedStyle(document.documentElement);
  const scale = largest(matrix.flat());
  matrix.forEach((row, i) =>
    row.forEach((weight, j) => {
      const negative = name === "reduction" || weight < 0;
      const colour = colours.getPropertyValue(negative ? "--against" : "--for");
      context.fillStyle = `rgb(${colour} / ${(Math.abs(weight) / scale) ** 0.75})`;
      context.fillRect(j, i, 1, 1);
    }),
  );
  canvas.addEventListener("pointermove", (event) => {
    const cell = (offset) => Math.max(0, Math.min(size - 1, Math.floor((offset / canvas.clientWidth) * size)));
    const [i, j] = [cell(event.offsetY), cell(event.offsetX)];
    const place = { left: event.clientX, top: event.clientY, bottom: event.clientY + 16 };
    showTooltip(`${tokens[i].text} → ${tokens[j].text}\n${signed(matrix[i][j])}`, place);
  });
  canvas.addEventListener("pointerleave", hideTooltip);
  return canvas;
}
