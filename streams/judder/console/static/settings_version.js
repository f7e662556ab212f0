// Restores an earlier version of the plant file.

import { postSettings, runWithButton } from "./settings_requests.js";

document.getElementById("restore")?.addEventListener("click", ({ target }) => {
  const [number, latest] = [target.dataset.number, target.dataset.latestNumber].map(Number);
  const undone = latest > number + 1 ? `versions ${number + 1} to ${latest}` : `version ${latest}`;
  if (!confirm(`Restore version ${number}? This undoes ${undone}, for all machines.`)) return;
  runWithButton(target, "Not restored.", async () => {
    await postSettings("restore", { number, latest_number: latest });
    location.href = "/settings/versions";
  });
});
