import { LabIcon } from "@jupyterlab/ui-components";

export const icon = new LabIcon({
  name: "nbfeed:records",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3 jp-icon-selectable" fill="#616161"
      d="M3 4h4v4H3zm6 0h12v4H9zM3 10h4v4H3zm6 0h8v4H9zm-6 6h4v4H3zm6 0h10v4H9z"/></svg>`,
});
