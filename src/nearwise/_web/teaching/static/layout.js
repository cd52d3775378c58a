// What every page needs: a layout that clips nothing, and buttons that copy.

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const overflows = (selector) => all(selector).some((box) => box.scrollWidth > box.clientWidth + 1);

// A style sheet cannot ask whether its content fits, so each compact layout is tried and measured.
function arrange() {
  const body = document.body.classList;
  body.toggle("lined", body.contains("table"));
  body.remove("stacked");
  if (overflows(".board, .subject, .cards > li")) body.remove("lined");
  if (overflows(".cards > li")) body.add("stacked");
  for (const subject of all(".subject")) {
    const isAbove = subject.offsetWidth === subject.parentElement.offsetWidth;
    subject.classList.toggle("pinned", subject.offsetHeight < innerHeight * (isAbove ? 0.35 : 0.85));
  }
}

for (const button of all(".copy")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const command = one("code", button.parentElement);
    getSelection().selectAllChildren(command);
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  });
}

addEventListener("resize", arrange);
for (const type of ["change", "toggle", "load"]) document.addEventListener(type, arrange, true);
arrange();
