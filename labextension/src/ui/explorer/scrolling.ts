import type { RefObject } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

/** Browsers refuse taller elements. Longer tables are scaled to this height. */
const MAX_HEIGHT = 4_000_000;
/** A box reports its heights in whole pixels, so its end can seem this far from its range. */
const ROUNDING = 1.5;

interface Scrolling {
  /** The height to scroll through. The table itself stays put while its rows change. */
  spare: number;
  onScroll: () => void;
  onWheel: (event: WheelEvent) => void;
}

/** Ties a box's scroll bar to the number of its `first` row, from 0 to `last`. */
export function useScrolling(
  box: RefObject<HTMLElement | null>,
  first: number,
  last: number,
  rowHeight: number,
  onMove: (first: number) => void,
): Scrolling {
  const knownTop = useRef(0);
  const wheeled = useRef(0);
  const range = (node: HTMLElement) => Math.max(node.scrollHeight - node.clientHeight, 1);
  const rowAt = (node: HTMLElement) =>
    range(node) - node.scrollTop <= ROUNDING && node.scrollTop > 0
      ? last
      : Math.round(Math.min(node.scrollTop / range(node), 1) * last);

  useLayoutEffect(() => {
    const node = box.current;
    if (!node || rowAt(node) === first) return;
    node.scrollTop = (first / last) * range(node);
    knownTop.current = node.scrollTop;
  }, [first, last, rowHeight]);

  return {
    spare: Math.min(last * rowHeight, MAX_HEIGHT),
    onScroll() {
      const node = box.current;
      if (!node || node.scrollTop === knownTop.current) return;
      knownTop.current = node.scrollTop;
      onMove(rowAt(node));
    },
    // Left to itself, one notch of the wheel would skip thousands of rows of a long table.
    onWheel(event) {
      const isAtEnd = event.deltaY < 0 ? first === 0 : first === last;
      const isAcross = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (last * rowHeight <= MAX_HEIGHT || isAtEnd || isAcross || event.ctrlKey) return;
      event.preventDefault();
      wheeled.current += event.deltaMode ? event.deltaY : event.deltaY / rowHeight;
      const rows = Math.trunc(wheeled.current);
      wheeled.current -= rows;
      onMove(Math.max(0, Math.min(first + rows, last)));
    },
  };
}
