// An element with an id and data-live="URL" is replaced by its namesake at that URL, until one comes without.
const EVERY_MS = 1500;
const SLOWEST_MS = 30000;

async function refresh(old) {
  const answer = await fetch(old.dataset.live);
  if (answer.status >= 500) throw new Error(answer.statusText);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById(old.id);
  // With no namesake the token was revoked or the run removed, and the page itself will say so.
  if (!fresh || (!fresh.dataset.live && "reload" in old.dataset)) return location.reload();
  if (fresh.isEqualNode(old)) return old;
  const focused = old.contains(document.activeElement) && document.activeElement;
  old.replaceWith(fresh);
  const twin = focused && [...fresh.querySelectorAll("a, button")].find((each) => each.isEqualNode(focused));
  if (twin) twin.focus({ preventScroll: true });
  return fresh;
}

async function follow(element) {
  let waitMs = EVERY_MS;
  while (element?.dataset.live) {
    await new Promise((resolve) => setTimeout(resolve, waitMs));
    if (document.hidden) continue;
    try {
      element = await refresh(element);
      document.body.classList.remove("stale");
      waitMs = EVERY_MS;
    } catch {
      document.body.classList.add("stale");
      waitMs = Math.min(2 * waitMs, SLOWEST_MS);
    }
  }
}

document.querySelectorAll("[data-live]").forEach(follow);

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// A problem's line number puts the cursor on that line of the text.
document.addEventListener("click", (event) => {
  const line = Number(event.target.closest("[data-line]")?.dataset.line);
  if (!line) return;
  event.preventDefault();
  const text = document.getElementById("matrix");
  const lines = text.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
  text.focus();
  text.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
  text.scrollTop = (line - 3) * parseFloat(getComputedStyle(text).lineHeight);
});
