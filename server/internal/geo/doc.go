// Package geo is MongoDB's geometry: it reads GeoJSON and legacy shapes, relates
// and measures them, and gives the keys and the key ranges of 2d and 2dsphere indexes.
//
// Cells, caps and coverings come from the S2 library. The relations between
// shapes do not: MongoDB has an early S2, which decides the side of a line in
// floating point and takes a point for the centimetre-wide cell around it.
// Whether a point on a border matches depends on both.
package geo
