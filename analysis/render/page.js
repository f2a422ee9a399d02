// Sorts a table by the column whose heading is clicked. Blank cells go last in both directions.
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = heading.closest("table").tBodies[0];
    const rows = [...body.rows].sort((first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
      if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
      if (a.dataset.value) return sign * (a.dataset.value - b.dataset.value);
      return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    });
    body.append(...rows);
  });
}

// The page holds its own files, so that it can be sent alone.
async function unpack(text) {
  const packed = new Blob([Uint8Array.from(atob(text), (character) => character.charCodeAt(0))]);
  return new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).blob();
}
for (const button of document.querySelectorAll("[data-file]")) {
  // MLflow shows the page from a blob, in a frame that may not download anything.
  button.disabled = location.protocol === "blob:";
  button.addEventListener("click", async () => {
    const link = document.createElement("a");
    link.download = button.textContent.split("/").pop();
    link.href = button.dataset.packed
      ? URL.createObjectURL(await unpack(button.dataset.packed))
      : button.closest("figure").querySelector("img").src;
    link.click();
  });
}
for (const button of document.querySelectorAll("[data-rows]")) {
  button.addEventListener("click", async () => {
    const note = button.parentElement;
    const body = note.previousElementSibling.querySelector("tbody");
    note.remove();
    for (const cells of JSON.parse(await (await unpack(button.dataset.rows)).text())) {
      const row = body.appendChild(document.createElement("tr"));
      for (const [text, value] of cells) {
        const cell = Object.assign(row.insertCell(), { textContent: text });
        if (value === null) continue;
        cell.className = "number";
        cell.dataset.value = value;
      }
    }
  });
}

// A link to a folded part opens it, and a printout has every part.
for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    event.preventDefault(); // In MLflow's frame, the browser would not scroll there by itself.
    const part = document.querySelector(link.hash);
    part.open = true;
    part.scrollIntoView();
  });
}
addEventListener("beforeprint", () => {
  for (const fold of document.querySelectorAll(".fold")) fold.open = true;
});
