import { useState } from "preact/hooks";
import { Notice } from "../../ui/controls";

export interface Variable {
  name: string;
  type: string;
  shape: string;
}

interface VariablesProps {
  /** The name of the notebook that is listed. */
  notebook: string | null;
  /** The variables, or the reason why there are none. */
  listing: Variable[] | string;
  onRefresh: () => void;
  onInspect: (names: string[]) => void;
}

export function Variables({ notebook, listing, onRefresh, onInspect }: VariablesProps) {
  const [picked, setPicked] = useState<{ x?: string; y?: string }>({});
  const variables = typeof listing === "string" ? [] : listing;
  const [x, y] = [picked.x, picked.y].map(
    (name) => variables.find((variable) => variable.name === name)?.name,
  );
  const names = x === undefined ? [] : y === undefined ? [x] : [x, y];
  const choice = (side: "x" | "y", name: string) => (
    <td>
      <input
        type="checkbox"
        aria-label={`${name} as ${side}`}
        checked={picked[side] === name}
        onChange={(event) =>
          setPicked({ ...picked, [side]: event.currentTarget.checked ? name : undefined })
        }
      />
    </td>
  );
  return (
    <section class="variables" aria-label="nbfeed variables">
      <header>
        <h3>Data in {notebook ?? "a notebook"}</h3>
        <button type="button" class="link" onClick={onRefresh}>
          Refresh
        </button>
      </header>
      {typeof listing === "string" ? (
        <Notice level="info">{listing}</Notice>
      ) : (
        <>
          <table class="plain" aria-label="Variables">
            <thead>
              <tr>
                <th scope="col">variable</th>
                <th scope="col">x</th>
                <th scope="col">y</th>
              </tr>
            </thead>
            <tbody>
              {variables.map(({ name, type, shape }) => (
                <tr key={name}>
                  <th scope="row">
                    <span class="key">{name}</span>{" "}
                    <span class="type">
                      {type} {shape}
                    </span>
                  </th>
                  {choice("x", name)}
                  {choice("y", name)}
                </tr>
              ))}
            </tbody>
          </table>
          <button
            type="button"
            class="primary"
            aria-disabled={x === undefined}
            onClick={(event) => x === undefined || event.detail > 1 || onInspect(names)}
          >
            Inspect
          </button>
          <p class="footnote">
            {x === undefined
              ? "Pick the features as x, and any targets as y."
              : `Adds a cell with nbfeed.inspect(${names.join(", ")}).`}
          </p>
        </>
      )}
    </section>
  );
}
