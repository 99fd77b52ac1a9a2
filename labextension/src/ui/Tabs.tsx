import type { TabName } from "../protocol";

interface TabsProps {
  names: TabName[];
  chosen: TabName;
  problems: number;
  onChoose: (name: TabName) => void;
}

export function Tabs({ names, chosen, problems, onChoose }: TabsProps) {
  const onKeyDown = (event: KeyboardEvent) => {
    const at = names.indexOf(chosen);
    const moves: Record<string, number> = {
      ArrowLeft: at - 1,
      ArrowRight: at + 1,
      Home: 0,
      End: -1,
    };
    const move = moves[event.key];
    if (move === undefined) return;
    event.preventDefault();
    const to = (move + names.length) % names.length;
    onChoose(names[to] ?? chosen);
    (event.currentTarget as HTMLElement).querySelectorAll("button")[to]?.focus();
  };
  return (
    <div role="tablist" onKeyDown={onKeyDown}>
      {names.map((name) => (
        <button
          type="button"
          role="tab"
          aria-selected={name === chosen}
          tabIndex={name === chosen ? 0 : -1}
          onClick={() => onChoose(name)}
        >
          {name}
          {name === "Checks" && problems > 0 && (
            <span class="badge" aria-hidden="true">
              {problems}
            </span>
          )}
        </button>
      ))}
    </div>
  );
}
