// A large run's slow parts are pages of their own. Each takes the place of the link to it.
for (const waiting of document.querySelectorAll("[data-later]")) {
  const status = waiting.querySelector("[role=status]");
  status.textContent = "Reading every call…";
  try {
    const answer = await fetch(waiting.querySelector("a").href);
    const part = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById(waiting.id);
    if (!part) throw new Error(answer.statusText);
    waiting.replaceWith(part);
  } catch {
    status.textContent = "This part did not load.";
  }
}
