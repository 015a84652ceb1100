// Numbers and names as the page shows them.

const CHANNELS = new Map([
  ["severe", "Δx severe alerts"],
  ["warning", "Δy warnings"],
  ["logins", "Δz logins"],
]);

export const channelName = (channel) => CHANNELS.get(channel) ?? channel;

export const shorten = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function number(value, decimals = 0) {
  if (!Number.isFinite(value)) return "–";
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay: "negative" };
  return value.toLocaleString("en", digits).replace("-", "−");
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

export const compact = (value) => COMPACT.format(value).replace("-", "−");

export const percent = (share) => (Number.isFinite(share) ? `${number(100 * share, 1)}%` : "–");

/** Three decimals, and more where a probability would else round to 0 or to 1. */
export function probability(value) {
  const margin = Math.min(value, 1 - value);
  return number(value, margin > 1e-7 ? Math.max(3, Math.ceil(-Math.log10(margin))) : 3);
}

/** A change in log-odds as the factor by which it multiplies the odds. */
export function factor(logOdds) {
  const size = Math.exp(Math.abs(logOdds));
  const sign = logOdds < 0 ? "÷" : "×";
  return size >= 1e6 ? `${sign} >1M` : `${sign} ${number(size, size < 10 ? 2 : size < 100 ? 1 : 0)}`;
}
