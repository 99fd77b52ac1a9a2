/** How the widget and the Lab extension's renderer find each other. They are bundled apart. */

/** On the widget's element. */
export const LIVE_CLASS = "nbfeed-live";

/** Its detail is newer HTML for the output, to be saved with the notebook. */
export const STATIC_EVENT = "nbfeed-static";
