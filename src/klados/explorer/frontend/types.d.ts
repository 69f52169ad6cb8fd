/** What `content.py` sends. Nodes are indexed from the last merge down, and then along the tips from left to right. */
interface Content {
  title: string;
  subtitle: string;
  palette: string[];
  isWeighted: boolean;
  /** By node: its id in Python. */
  ids: number[];
  sizes: number[];
  /** By split. */
  children: number[][];
  heights: number[];
  minK: number;
  maxK: number;
  suggestedK: number;
  isSuggestionClear: boolean;
  selection: CutSelection;
  lines: Line[];
  /** By node; null if it is withheld. */
  profiles: (Profile | null)[];
  notes: string[];
  factorMap: FactorMap | null;
  choropleth: Choropleth | null;
  /** By row: its tip from 0, or −1 if it is not in the tree. */
  rowTips: number[];
  rowNames: string[] | null;
  /** The Python statements and the words of the command that build the tree. */
  script: string;
  command: string[] | null;
  /** The file name in `command`, if the real one is unknown. */
  placeholderName: string | null;
}

/** By cluster: its node, and its name if it has one. */
interface CutSelection {
  nodes: number[];
  names: (string | null)[];
}

interface Line {
  heading: string;
  label: string;
  total: string;
  isShare: boolean;
  /** Whether it is a rating's top or bottom box. */
  isBox: boolean;
  isIllustrative: boolean;
}

interface Profile {
  share: number;
  /** By line. An effect is Cohen's effect size, against the total. */
  texts: string[];
  effects: (number | null)[];
  shades: (string | null)[];
  /** Indices, the strongest first. */
  distinctiveLines: number[];
}

interface FactorMap {
  axes: string[];
  /** By node: the points that are known to be in it, but not in which of its children. */
  points: number[][][];
  /** By node. */
  centers: (number[] | null)[];
  /** Levels, and the arrows of numeric columns, the strongest first. */
  marks: { text: string; position: number[]; isArrow: boolean }[];
}

interface Choropleth {
  size: number[];
  /** By tip, and then for the rows that are not in the tree. */
  polygons: string[];
  lines: string[];
  /** As in the factor map. */
  points: number[][][];
}

/** What undo restores. */
interface Snapshot {
  /** The node of each cluster. */
  nodes: number[];
  /** By node, so that a name returns when its cluster does. */
  names: Record<number, string>;
  rotatedNodes: number[];
  zoomedNode: number;
}

interface Cluster {
  index: number;
  node: number;
  name: string | null;
  heading: string;
  color: string;
  profile: Profile | null;
}

/** A part of the page. `update` redraws it from the store. */
interface View {
  element: Element;
  update(): void;
}

/** A map, which is drawn in a given size. */
interface MapView {
  name: string;
  pointCount: number;
  element: SVGElement;
  update(width: number, height: number): void;
}
