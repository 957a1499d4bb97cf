// Plays a call's tracks from any [data-at] or any point of a waveform. Times are the call's, in ms.
// Web Audio starts both tracks on one sample, and needs no request for audio that is in the page.
"use strict";
(() => {
  const STEPS_MS = { ArrowLeft: -100, ArrowDown: -100, ArrowRight: 100, ArrowUp: 100, PageDown: -1000, PageUp: 1000 };
  const PANS = { caller: -0.4, agent: 0.4 };
  let context = null;
  let decoded = { take: null };
  let playing = null;
  let turn = 0;
  // A call shares its Play button with the one beside it. The button goes on with whichever was used last.
  const resumable = new WeakMap();

  const takeOf = (element) => element.closest("[data-take]");
  const inCall = (element, selector) => element.closest(".call").querySelector(selector);
  const rangeOf = (element) => [Number(element.dataset.from), Number(element.dataset.to)];
  const within = (ms, [from, to]) => Math.min(Math.max(ms, from), to);
  const seconds = (ms) => `${(ms / 1000).toFixed(2)} s`;
  const say = (take, text) => (inCall(take, ".player-status").textContent = text);

  async function bytesOf(source) {
    if (source.startsWith("data:")) {
      return Uint8Array.from(atob(source.slice(source.indexOf(",") + 1)), (char) => char.charCodeAt(0)).buffer;
    }
    const response = await fetch(source);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    return response.arrayBuffer();
  }

  // Decoded audio is large, so only the latest call's is kept.
  function buffersOf(take) {
    if (decoded.take !== take) {
      const decode = async (name) => [name, await context.decodeAudioData(await bytesOf(take.dataset[name]))];
      decoded = { take, buffers: Promise.all(Object.keys(PANS).map(decode)) };
    }
    return decoded.buffers;
  }

  function show(take, ms) {
    take.dataset.position = ms;
    inCall(take, ".player-clock").textContent = seconds(ms);
    for (const wave of take.querySelectorAll(".wave")) {
      if (takeOf(wave) !== take) continue;
      const [from, to] = rangeOf(wave);
      const head = wave.querySelector(".playhead");
      head.hidden = ms < from || ms > to;
      head.style.left = `${(100 * (within(ms, [from, to]) - from)) / (to - from)}%`;
      // A screen reader would talk over the call.
      if (playing) continue;
      wave.setAttribute("aria-valuenow", Math.round(within(ms, [from, to])));
      wave.setAttribute("aria-valuetext", seconds(within(ms, [from, to])));
    }
  }

  function positionMs() {
    const heardS = context.currentTime - playing.startedS - (context.outputLatency || 0);
    return within(playing.fromMs + 1000 * heardS, [playing.fromMs, playing.toMs]);
  }

  function stop(atMs) {
    turn += 1;
    if (!playing) return;
    const { take, tracks } = playing;
    const ms = atMs ?? positionMs();
    playing = null;
    for (const { source } of tracks) source.stop();
    inCall(take, ".player-toggle").textContent = "Play";
    show(take, ms);
  }

  function mix() {
    const chosen = inCall(playing.take, ".player input:checked").value;
    for (const { name, gain, pan } of playing.tracks) {
      gain.gain.value = chosen === "both" || chosen === name ? 1 : 0;
      pan.pan.value = chosen === "both" ? PANS[name] : 0;
    }
  }

  async function play(take, atMs, untilMs = Infinity) {
    stop();
    const mine = turn;
    const held = rangeOf(take);
    const [fromMs, toMs] = [within(atMs, held), within(untilMs, held)];
    show(take, atMs);
    resumable.set(take.closest(".call"), take);
    if (Math.abs(fromMs - atMs) > 1 || fromMs >= toMs) {
      return say(take, `There is audio only from ${seconds(held[0])} to ${seconds(held[1])}.`);
    }
    let buffers;
    try {
      context ??= new AudioContext();
      [buffers] = await Promise.all([buffersOf(take), context.resume()]);
    } catch (error) {
      decoded = { take: null };
      return say(take, `The audio cannot be played: ${error.message}`);
    }
    if (mine !== turn) return;
    const startedS = context.currentTime + 0.03;
    const tracks = buffers.map(([name, buffer]) => {
      const source = new AudioBufferSourceNode(context, { buffer });
      const [gain, pan] = [new GainNode(context), new StereoPannerNode(context)];
      source.connect(gain).connect(pan).connect(context.destination);
      source.start(startedS, (fromMs - held[0]) / 1000, (toMs - fromMs) / 1000);
      return { name, source, gain, pan };
    });
    playing = { take, tracks, startedS, fromMs, toMs };
    tracks[0].source.onended = () => mine === turn && stop(toMs);
    mix();
    say(take, "");
    inCall(take, ".player-toggle").textContent = "Pause";
    (function follow() {
      if (mine !== turn) return;
      show(take, positionMs());
      requestAnimationFrame(follow);
    })();
  }

  function toggle(take, range) {
    if (playing && take.closest(".call") === playing.take.closest(".call")) return stop();
    const ms = Number(take.dataset.position ?? range[0]);
    play(take, ms >= range[0] && ms < range[1] ? ms : range[0], range[1]);
  }

  document.addEventListener("click", ({ target, clientX }) => {
    const take = takeOf(target);
    if (!take) return;
    const [mark, wave] = [target.closest("[data-at]"), target.closest(".wave")];
    if (mark) {
      play(take, Number(mark.dataset.at), Number(mark.dataset.until ?? Infinity));
    } else if (wave) {
      const [[from, to], box] = [rangeOf(wave), wave.getBoundingClientRect()];
      play(take, from + ((to - from) * (clientX - box.left)) / box.width, to);
    } else if (target.closest(".player-toggle")) {
      const last = resumable.get(take.closest(".call")) ?? take;
      toggle(last, rangeOf(last));
    }
  });

  document.addEventListener("change", () => playing && mix());

  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") return stop();
    if (!event.target.matches(".wave") || event.altKey || event.ctrlKey || event.metaKey) return;
    const [take, range] = [takeOf(event.target), rangeOf(event.target)];
    const now = within(Number(take.dataset.position ?? range[0]), range);
    const next = { Home: range[0], End: range[1] }[event.key] ?? now + STEPS_MS[event.key];
    if (event.key === " " || event.key === "Enter") {
      toggle(take, range);
    } else if (Number.isNaN(next)) {
      return;
    } else {
      stop();
      show(take, within(next, range));
      resumable.set(take.closest(".call"), take);
    }
    event.preventDefault();
  });
})();
