"""Selection, ordering and ablation of demos. `pipeline.py` combines the three."""
