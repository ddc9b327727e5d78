"use strict";

// A running collection's counts follow the server's, and its page is loaded again once it ends.
async function follow(region) {
  const lost = document.getElementById("lost");
  try {
    const reply = await fetch(region.dataset.source);
    if (reply.status < 500 && reply.headers.get("X-State") !== "running") return location.reload();
    if (reply.ok) region.innerHTML = await reply.text();
    lost.hidden = reply.ok;
  } catch {
    lost.hidden = false;
  }
  setTimeout(follow, 700, region);
}

const live = document.getElementById("live");
if (live) setTimeout(follow, 300, live);

// The server would refuse too large a request unread, and so lose all else that the form holds.
addEventListener("change", ({ target }) => {
  if (target.type !== "file") return;
  const fields = [...target.form.querySelectorAll("[type=file]")];
  const size = fields.reduce((sum, field) => sum + (field.files[0]?.size ?? 0), 0);
  const largest = Number(target.form.dataset.largest);
  const refusal = `Uploads may have up to ${largest / 1e6} MB together. Use a smaller file, or see --max-upload.`;
  for (const field of fields) field.setCustomValidity(size > largest && field.files.length ? refusal : "");
  target.reportValidity();
});

// A form can take seconds, and must not be sent twice meanwhile.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy === "true") return event.preventDefault();
  event.target.ariaBusy = "true";
  event.submitter?.classList.add("busy");
});
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
  for (const button of document.querySelectorAll(".busy")) button.classList.remove("busy");
});
