"""What a federation keeps on disk and in IPFS: its folder, charter, blobs and journal."""
