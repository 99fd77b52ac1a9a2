import { counted, grouped } from "./format";
import { useAnswer, useSession } from "./session";

const LOOKS = ["none", "unique", "shared"];

export function HostPicture() {
  const { state } = useSession();
  const map = useAnswer("host_map", {}).value;
  if (!map) return null;
  return (
    <figure class="host-map">
      <table class="plain" aria-label="Rows of each host">
        <tbody>
          {map.hosts.map(({ rows, shared, readers }, host) => (
            <tr aria-current={host === state.host}>
              <th scope="row">host {host}</th>
              <td class="wide">
                <span class="strip">
                  {readers.map((count, at) => (
                    <i class={LOOKS[Math.min(count, 2)]} title={`row ${map.rows[at]}`} />
                  ))}
                </span>
              </td>
              <td class="numeric">
                {counted(rows, "row")}, {shared ? grouped(shared) : "none"} shared
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      <figcaption>
        <span>A column for each of {map.note}:</span>
        <span class="legend">
          <i class="unique" />
          this host alone
        </span>
        <span class="legend">
          <i class="shared" />
          several hosts
        </span>
        {map.rows.some((_, at) => map.hosts.every((host) => !host.readers[at])) && (
          <span class="legend">an empty column: no host</span>
        )}
      </figcaption>
    </figure>
  );
}
