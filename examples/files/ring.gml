graph [
  name "ring"
  node [ id 0 label "Zürich" Longitude 8.54 Latitude 47.38 cpu 128 ]
  node [ id 1 label "Bern" Longitude 7.45 Latitude 46.95 cpu 96 ]
  node [ id 2 label "Basel" Longitude 7.59 Latitude 47.56 cpu 32 ]
  node [ id 3 label "Exchange" ]
  edge [ source 0 target 1 LinkSpeedRaw 4e11 ]
  edge [ source 0 target 1 LinkSpeedRaw 1e11 ]
  edge [ source 1 target 2 LinkSpeedRaw 4e11 ]
  edge [ source 2 target 0 LinkSpeedRaw 4e11 ]
  edge [ source 2 target 2 ]
  edge [ source 0 target 3 ]
]
