for (const figure of document.querySelectorAll("figure:has(.plot)")) {
  const plot = figure.querySelector(".plot");
  const { data, layout } = JSON.parse(figure.querySelector("script").textContent);
  // Plotly's own bar has a button that sends a figure to its servers, so it is left out.
  Plotly.newPlot(plot, data, layout, { responsive: true, displayModeBar: false });
  for (const button of figure.querySelectorAll("[data-save]")) {
    const format = button.dataset.save;
    const filename = figure.querySelector("span").textContent.replace(/\W+/g, "-");
    button.onclick = () => Plotly.downloadImage(plot, { format, filename, width: 640, height: 420, scale: format === "png" ? 3 : 1 });
  }
}

for (const header of document.querySelectorAll(".sortable th")) {
  header.onclick = () => {
    const sign = header.getAttribute("aria-sort") === "descending" ? 1 : -1;
    for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = header.closest("table").tBodies[0];
    const text = (row) => row.cells[header.cellIndex].textContent;
    const order = (a, b) => (!a || !b ? !a - !b : sign * (isNaN(a) || isNaN(b) ? a.localeCompare(b) : a - b));
    body.append(...[...body.rows].sort((a, b) => order(text(a), text(b))));
  };
}
