// Combines Grafana's published types, because its Dashboard type leaves panel options untyped.
import * as grafana from '@grafana/schema';
import * as stat from '@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen';
import * as timeline from '@grafana/schema/dist/esm/raw/composable/statetimeline/panelcfg/x/StateTimelinePanelCfg_types.gen';
import * as table from '@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen';
import * as series from '@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen';
import * as trend from '@grafana/schema/dist/esm/raw/composable/trend/panelcfg/x/TrendPanelCfg_types.gen';

// The JSON form of a type, in which each enum becomes the union of its string values.
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;

// Options are partial, because Grafana supplies defaults for those that a panel omits.
export type Options = {
  stat: Json<Partial<stat.Options>>;
  'state-timeline': Json<Partial<timeline.Options>>;
  table: Json<Partial<table.Options>>;
  timeseries: Json<Partial<series.Options>>;
  trend: Json<Partial<trend.Options>>;
};
type Custom = {
  stat: never;
  'state-timeline': timeline.FieldConfig;
  table: table.FieldConfig;
  timeseries: series.FieldConfig;
  trend: trend.FieldConfig;
};
export type Field<Kind extends keyof Custom> = Json<Omit<grafana.FieldConfig, 'custom'>> & {
  custom?: Json<Partial<Custom[Kind]>>;
};
export type Dashboard = Json<grafana.Dashboard>;
