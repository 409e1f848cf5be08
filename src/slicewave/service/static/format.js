// Formatting of numbers, times and words.

export const formatNumber = (number) => Number(number).toLocaleString("en", { maximumSignificantDigits: 6 });
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const formatTime = (epochMs) => new Date(epochMs).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const capitalise = (text) => text[0].toUpperCase() + text.slice(1);

// Formats a demand, which is a number or a list by period, as in "2 to 8".
export function formatRange(demand) {
  const values = [demand].flat();
  const min = formatNumber(Math.min(...values));
  const max = formatNumber(Math.max(...values));
  return min === max ? max : `${min} to ${max}`;
}
