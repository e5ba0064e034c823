"""The trigger process: it finds events in the rings, and collects and holds their captures.

`service` runs the `engine`, and `commands` carries out what clients ask. An event passes from `scanner`
(new samples) through `events` (pre-trigger gate and qualifier) to `machine` (one trigger's state) and
`captures`. `holds` serves paused viewers from what captures leave of the memory reserve. It may import
`client` and the packages below it, but no other process.
"""
