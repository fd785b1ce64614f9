"""MRML nodes to and from `lobemr`'s Volumes, always in world coordinates. No Qt.

volumes       volume_of, world_grid, add_volume
segments      labels_of, masks_of, lung_mask_of, segment_ids, structures_of, segmentation_grid
segmentations add_segmentation, write_labels
tables        fill_table
records       store_record, record_of, is_edited, fingerprint
"""
