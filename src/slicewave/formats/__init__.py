"""Readers and writers of files. Each group imports only from the groups below it.

    migrations/            upgrades of files that earlier releases saved
    existing_lightpaths    `--from` with a table of lightpaths
    results/               the output directories of jobs
    dispatch               `read_topology` and `read_flows`: detects the format and calls its reader
    traces                 `read_trace`: flows with arrival times
    requests               `read_requests`: slice requests
    modes                  `read_modes`: transceiver catalogues, such as those in catalogues/
    table_classification   whether a table contains links, nodes or flows
    fields/                the fields of every input, and the validation of `--column` against them
    networks/              one module per topology format; sdn/ has those that SDN controllers report
    traffic/               flow tables and traffic matrices
    tables/                CSV files and workbooks, parsed into `Table` objects
    parsing/               read options, file contents, header aliases, numbers and units

To add a topology format, write its reader in networks/ and register it in `dispatch`. To add a column or
another spelling of one, extend the input's `AliasTable`; `fields.alias_tables` says where each is defined.
"""
