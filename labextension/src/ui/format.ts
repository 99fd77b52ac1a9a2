export const grouped = (count: number) => count.toLocaleString("en-US");

export const counted = (count: number, noun: string, plural = `${noun}s`) =>
  `${grouped(count)} ${count === 1 ? noun : plural}`;

export const percent = (share: number) => `${share * 100}%`;

export const classes = (...names: (string | false | null | undefined)[]) =>
  names.filter(Boolean).join(" ");

/** A typed number without the separators that people put in it. */
export const ungrouped = (text: string) => text.replace(/[,\s_]/g, "");
