/** Small pieces that the views share. */

import { Button, copyIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { type Action, copy } from '../actions';
import type { Proposal } from '../api';
import { headline, type Result } from '../checks';
import { type Advice, SIGNS } from '../report';

/** A long path may break after a separator, with nothing added to what gets copied. */
export function Breakable({ text }: { text: string }): JSX.Element {
  const pieces = text.match(/[^/:]*[/:]+|[^/:]+/g) ?? [];
  return (
    <>
      {pieces.map((piece, index) => (
        <React.Fragment key={index}>
          {piece}
          {piece.length > 1 && <wbr />}
        </React.Fragment>
      ))}
    </>
  );
}

export function Commands({ lines }: { lines: string[] }): JSX.Element | null {
  const text = lines.join('\n');
  return text ? (
    <div className="jp-GpuDoctor-commands">
      <pre>
        <Breakable text={text} />
      </pre>
      <Button minimal title="Copy" aria-label="Copy these lines" onClick={() => copy(text)}>
        <copyIcon.react tag="span" />
      </Button>
    </div>
  ) : null;
}

export function AdviceView({ label, advice }: { label: string; advice: Advice }): JSX.Element {
  return (
    <>
      <p>
        <b>{label}:</b> {advice.text}
      </p>
      <Commands lines={advice.commands} />
    </>
  );
}

/** Indented lines are for copying, and neighbours make one block. */
export function Notes({ notes }: { notes: string[] }): JSX.Element {
  const groups: (string | string[])[] = [];
  for (const note of notes) {
    const last = groups.at(-1);
    if (!note.startsWith(' ')) {
      groups.push(note);
    } else if (Array.isArray(last)) {
      last.push(note);
    } else {
      groups.push([note]);
    }
  }
  return (
    <>
      {groups.map((group, index) =>
        Array.isArray(group) ? (
          <Commands key={index} lines={dedented(group)} />
        ) : (
          <p key={index}>{group}</p>
        )
      )}
    </>
  );
}

function dedented(lines: string[]): string[] {
  const indent = Math.min(...lines.map(line => line.search(/\S/)).filter(at => at >= 0));
  return lines.map(line => line.slice(indent));
}

export function Diff({ title, diff }: Proposal): JSX.Element {
  return (
    <>
      <p>{title}</p>
      <pre className="jp-GpuDoctor-diff">
        {diff.map((line, index) => (
          <div key={index} data-sign={line[0]}>
            {line}
          </div>
        ))}
      </pre>
    </>
  );
}

export function Headline({ result }: { result: Result }): JSX.Element {
  const { verdict, words } = headline(result);
  return (
    <span data-verdict={verdict}>
      <span className="jp-GpuDoctor-sign">{SIGNS[verdict]}</span> {words}
    </span>
  );
}

/** Never `disabled`, which would drop the keyboard's focus as soon as the button is pressed. */
export function ActionButton(props: { action: Action; primary?: boolean }): JSX.Element {
  const { label, caption, enabled, run } = props.action;
  return (
    <Button
      className={`jp-mod-styled jp-GpuDoctor-button${props.primary ? ' jp-mod-accept' : ''}`}
      title={caption}
      aria-disabled={!enabled()}
      onClick={() => enabled() && void run()}
    >
      {label}
    </Button>
  );
}
