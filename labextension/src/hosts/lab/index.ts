import { outputPlugin } from "./outputPlugin";
import { panelPlugin } from "./panelPlugin";
import { viewerPlugin } from "./viewerPlugin";

export default [viewerPlugin, panelPlugin, outputPlugin];
