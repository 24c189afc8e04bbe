package render

import (
	"strings"
	"unicode/utf8"

	"github.com/crashfeed/crashfeed/services/internal/text"
)

const (
	indent    = "  "
	columnGap = 3
)

// Cell is a piece of text with its colour.
type Cell struct {
	Text   string
	Colour Colour
}

// Column describes one column of a table of T.
type Column[T any] struct {
	// Title may be empty in every column, for a table without a header.
	Title  string
	Text   func(T) string
	Colour func(T) Colour
	Hidden bool
}

// List writes a table with a row for each item, and nothing if there are none.
func List[T any](p *Printer, items []T, columns []Column[T]) { p.table("", rows(items, columns)) }

// Section writes an indented table under a heading, and nothing if there are no items.
func Section[T any](p *Printer, title string, items []T, columns []Column[T]) {
	if len(items) > 0 {
		p.Heading(title)
		p.table(indent, rows(items, columns))
	}
}

// Field is a named value.
type Field struct{ Name, Value string }

// Fields writes those that have a value, aligned.
func (p *Printer) Fields(fields ...Field) {
	var table [][]Cell
	for _, field := range fields {
		if field.Value != "" {
			table = append(table, []Cell{{Text: field.Name + ":"}, {Text: text.Line(field.Value)}})
		}
	}
	p.table(indent, table)
}

func rows[T any](items []T, columns []Column[T]) [][]Cell {
	if len(items) == 0 {
		return nil
	}
	table := make([][]Cell, 1+len(items))
	for _, column := range columns {
		if column.Hidden {
			continue
		}
		table[0] = append(table[0], Cell{Text: column.Title})
		for i, item := range items {
			cell := Cell{Text: text.Line(column.Text(item))}
			if column.Colour != nil {
				cell.Colour = column.Colour(item)
			}
			table[i+1] = append(table[i+1], cell)
		}
	}
	if table[0][0].Text == "" {
		return table[1:]
	}
	return table
}

// table aligns by itself, because text/tabwriter counts colour codes as width.
func (p *Printer) table(prefix string, rows [][]Cell) {
	if len(rows) == 0 {
		return
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell.Text))
		}
	}
	for _, row := range rows {
		for len(row) > 0 && row[len(row)-1].Text == "" {
			row = row[:len(row)-1]
		}
		p.buffer.WriteString(prefix)
		for i, cell := range row {
			p.paint(cell.Text, cell.Colour)
			if i < len(row)-1 {
				p.buffer.WriteString(strings.Repeat(" ", widths[i]-utf8.RuneCountInString(cell.Text)+columnGap))
			}
		}
		p.buffer.WriteByte('\n')
	}
}
