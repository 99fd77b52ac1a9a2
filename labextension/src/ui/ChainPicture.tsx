import type { ChainPart } from "../protocol";
import { Icon, Name } from "./controls";

const WORDS = { fits: "fits", mismatch: "does not fit", unchecked: "not checked", none: "" };
const ICONS = { fits: "ok", mismatch: "error", unchecked: "info", none: "next" } as const;

/** Features, model, output, loss and target, with a mark on each link between them. */
export function ChainPicture({ parts }: { parts: ChainPart[] }) {
  return (
    <figure class="chain" aria-label="The data and the model">
      {parts.map(({ title, entries, note, link, codes }, at) => (
        <>
          {at > 0 && (
            <div
              class={`joint is-${link}`}
              role="note"
              aria-label={`${parts[at - 1]?.title} and ${title}`}
            >
              <Icon name={ICONS[link]} />
              <span>{WORDS[link]}</span>
              {codes.map((code) => (
                <code>{code}</code>
              ))}
            </div>
          )}
          <section aria-label={title}>
            <h3>{title}</h3>
            {entries.map(({ name, lines }) => (
              <p>
                <Name class="key" text={name} />
                {lines.map((line) => (
                  <span class="fact">{line}</span>
                ))}
              </p>
            ))}
            {note && <p class="muted">{note}</p>}
          </section>
        </>
      ))}
    </figure>
  );
}
